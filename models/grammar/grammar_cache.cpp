#include "models/grammar/grammar_cache.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "models/grammar/json_schema.h"
#include "models/text/chat/reasoning_parser.h"

namespace tarn::grammar {
namespace {

constexpr size_t kMaxGrammars = 32;

}  // namespace

GrammarCache::GrammarCache(const Tokenizer& tokenizer)
    : tags_(tokenizer.reasoning_tags()), has_space_prefix_(tokenizer.vocabulary().space_prefix.at_start) {
  std::vector<std::string> spellings(tokenizer.vocabulary().pieces.size());
  for (Token token = 0; token < std::ssize(spellings); ++token)
    spellings[token] = spelling_in_answer(tokenizer, token, Tokenizer::Controls::kAsText);
  trie_ = std::make_shared<TokenTrie>(std::move(spellings), tokenizer.vocabulary().end_tokens);
}

GrammarMatcher GrammarCache::matcher(const std::string& schema, Reasoning reasoning) {
  const Key key = {schema, reasoning};
  std::shared_ptr<CompiledGrammar> grammar = find(key);
  if (!grammar || grammar->is_large()) {
    grammar = compile(schema, reasoning);
    keep(key, grammar);
  }
  GrammarMatcher fresh(std::move(grammar));
  if (!fresh.can_go_on()) throw Error("the model has no token that begins a value of this schema", "use another");
  return fresh;
}

std::shared_ptr<CompiledGrammar> GrammarCache::find(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = recent_.find(key);
  return found == recent_.end() ? nullptr : found->second;
}

void GrammarCache::keep(const Key& key, std::shared_ptr<CompiledGrammar> grammar) {
  const std::scoped_lock lock(mutex_);
  if (recent_.size() == kMaxGrammars && !recent_.contains(key)) recent_.clear();
  recent_[key] = std::move(grammar);
}

std::shared_ptr<CompiledGrammar> GrammarCache::compile(const std::string& schema, Reasoning reasoning) const {
  Grammar g;
  const Rule value = json_schema(g, nlohmann::ordered_json::parse(schema));
  const Rule gap = tags_.has_headers() ? g.literal(tags_.next_message_opens) : g.repeat(g.one_of(" \n"), 0, 4);
  const Rule thoughts = g.sequence({g.up_to(tags_.closes), gap});
  const Rule prefix = g.repeat(g.literal(" "), 0, has_space_prefix_ ? 1 : 0);
  const Rule whole_thoughts = g.sequence({g.literal(tags_.opens), thoughts});
  const Rule before =
      reasoning == Reasoning::kOpen
          ? thoughts
          : g.sequence({prefix, g.repeat(whole_thoughts, 0, reasoning == Reasoning::kOptional ? 1 : 0)});
  const Rule root = g.sequence({before, g.literal(reasoning == Reasoning::kNone ? "" : tags_.answer_opens), value});
  g.mark_possible();
  return std::make_shared<CompiledGrammar>(trie_, std::move(g), root);
}

}  // namespace tarn::grammar

#include "models/grammar/schema/grammar_cache.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "models/grammar/schema/json_schema.h"
#include "models/text/chat/reasoning_parser.h"

namespace tarn::grammar {
namespace {

constexpr size_t kMaxGrammars = 32;
constexpr size_t kMaxCachedBytes = 16 * kMiB;  // a server has two caches, and keeps 64 MiB for all its requests

}  // namespace

GrammarCache::GrammarCache(const Tokenizer& tokenizer, std::span<const Token> markers)
    : tags_(tokenizer.reasoning_tags()), has_space_prefix_(tokenizer.vocabulary().space_prefix.at_start) {
  std::vector<std::string> spellings(tokenizer.vocabulary().pieces.size());
  for (Token token = 0; token < std::ssize(spellings); ++token)
    spellings[token] = spelling_in_answer(tokenizer, token, Tokenizer::Controls::kAsText);
  for (const Token token : markers) spellings[token] = tokenizer.piece(token, Tokenizer::Controls::kAsTokens);
  trie_ = std::make_shared<TokenTrie>(std::move(spellings), tokenizer.vocabulary().end_tokens);
}

GrammarMatcher GrammarCache::matcher(const std::string& schema, Reasoning reasoning) {
  return matcher(std::to_string(static_cast<int>(reasoning)) + schema,
                 [&](Grammar& g) { return json_answer(g, schema, reasoning); });
}

GrammarMatcher GrammarCache::matcher(const std::string& key, FunctionRef<Rule(Grammar&)> build) {
  std::shared_ptr<CompiledGrammar> grammar = find(key);
  if (!grammar || grammar->is_large()) {
    Grammar rules;
    const Rule root = build(rules);
    rules.mark_possible();
    grammar = std::make_shared<CompiledGrammar>(trie_, std::move(rules), root);
    keep(key, grammar);
  }
  GrammarMatcher fresh(std::move(grammar));
  if (!fresh.can_go_on()) throw Error("the model has no token that begins a value of this schema", "use another");
  return fresh;
}

std::shared_ptr<CompiledGrammar> GrammarCache::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(recent_, key, &Entry::key);
  if (found == recent_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found);
  return found->grammar;
}

void GrammarCache::keep(const std::string& key, std::shared_ptr<CompiledGrammar> grammar) {
  const std::scoped_lock lock(mutex_);
  recent_.remove_if([&](const Entry& entry) { return entry.key == key; });
  if (recent_.size() == kMaxGrammars) recent_.pop_back();
  size_t bytes = 0;
  const auto exceeds_limit = [&](const Entry& entry) {
    bytes += entry.key.size() + entry.grammar->bytes();
    return bytes > kMaxCachedBytes;
  };
  recent_.erase(std::ranges::find_if(recent_, exceeds_limit), recent_.end());
  recent_.push_front({key, std::move(grammar)});
}

Rule GrammarCache::json_answer(Grammar& g, const std::string& schema, Reasoning reasoning) const {
  const Rule value = json_schema(g, OrderedJson::parse(schema));
  const Rule gap = tags_.has_headers() ? g.literal(tags_.next_message_opens) : g.repeat(g.one_of(" \n"), 0, 4);
  const Rule thoughts = g.sequence({g.up_to(tags_.closes), gap});
  const Rule prefix = g.repeat(g.literal(" "), 0, has_space_prefix_ ? 1 : 0);
  const Rule whole_thoughts = g.sequence({g.literal(tags_.opens), thoughts});
  const Rule before =
      reasoning == Reasoning::kOpen
          ? thoughts
          : g.sequence({prefix, g.repeat(whole_thoughts, 0, reasoning == Reasoning::kOptional ? 1 : 0)});
  return g.sequence({before, g.literal(reasoning == Reasoning::kNone ? "" : tags_.answer_opens), value});
}

}  // namespace tarn::grammar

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

GrammarMatcher GrammarCache::constrain(const std::string& schema, Reasoning reasoning) {
  if (recent_.size() == kMaxGrammars && !recent_.contains({schema, reasoning})) recent_.clear();
  std::shared_ptr<CompiledGrammar>& guide = recent_[{schema, reasoning}];
  if (!guide || guide->is_large()) guide = make_guide(schema, reasoning);
  GrammarMatcher constraint(guide);
  if (!constraint.can_go_on()) throw Error("the model has no token that begins a value of this schema", "use another");
  return constraint;
}

std::shared_ptr<CompiledGrammar> GrammarCache::make_guide(const std::string& schema, Reasoning reasoning) const {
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

#pragma once

#include <map>

#include "models/grammar/matcher.h"
#include "models/text/tokenizer/tokenizer.h"

namespace tarn::grammar {

// What may come before the JSON.
enum class Reasoning { kNone, kOptional, kOpen };

// Makes constraints for one vocabulary, and keeps the guides of recent schemas.
class GrammarCache {
 public:
  explicit GrammarCache(const Tokenizer& tokenizer);

  // `schema` is valid JSON. Throws as json_schema() does.
  GrammarMatcher constrain(const std::string& schema, Reasoning reasoning);

 private:
  std::shared_ptr<CompiledGrammar> make_guide(const std::string& schema, Reasoning reasoning) const;

  std::shared_ptr<const TokenTrie> trie_;
  const ReasoningTags& tags_;
  bool has_space_prefix_;
  std::map<std::pair<std::string, Reasoning>, std::shared_ptr<CompiledGrammar>> recent_;
};

}  // namespace tarn::grammar

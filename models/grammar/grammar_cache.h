#pragma once

#include <map>
#include <mutex>

#include "models/grammar/matcher.h"
#include "models/text/tokenizer/tokenizer.h"

namespace tarn::grammar {

// What may come before the JSON.
enum class Reasoning { kNone, kOptional, kOpen };

// Compiles JSON Schemas for one vocabulary, and keeps the recent ones. Any number of threads may use it at once.
class GrammarCache {
 public:
  explicit GrammarCache(const Tokenizer& tokenizer);

  // `schema` is valid JSON. Throws as json_schema() does.
  GrammarMatcher matcher(const std::string& schema, Reasoning reasoning);

 private:
  using Key = std::pair<std::string, Reasoning>;

  std::shared_ptr<CompiledGrammar> find(const Key& key);
  void keep(const Key& key, std::shared_ptr<CompiledGrammar> grammar);
  std::shared_ptr<CompiledGrammar> compile(const std::string& schema, Reasoning reasoning) const;

  std::shared_ptr<const TokenTrie> trie_;
  const ReasoningTags& tags_;
  bool has_space_prefix_;
  std::mutex mutex_;  // for recent_; a schema is compiled without it, so that a slow one holds up no other
  std::map<Key, std::shared_ptr<CompiledGrammar>> recent_;
};

}  // namespace tarn::grammar

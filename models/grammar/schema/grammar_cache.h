#pragma once

#include <list>
#include <mutex>

#include "core/function_ref.h"
#include "models/grammar/matcher.h"
#include "models/text/tokenizer/tokenizer.h"

namespace tarn::grammar {

// What may come before the answer.
enum class Reasoning { kNone, kOptional, kOpen };

// An LRU cache of compiled grammars, for one vocabulary. Any number of threads may use it at once.
class GrammarCache {
 public:
  // `markers` are the control tokens that its grammars spell, besides the tags of reasoning.
  explicit GrammarCache(const Tokenizer& tokenizer, std::span<const Token> markers = {});

  // `schema` is valid JSON. Throws as json_schema() does.
  GrammarMatcher matcher(const std::string& schema, Reasoning reasoning);

  // `build` returns the root, and must depend on nothing that is not in the key.
  GrammarMatcher matcher(const std::string& key, FunctionRef<Rule(Grammar&)> build);

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<CompiledGrammar> grammar;
  };

  std::shared_ptr<CompiledGrammar> find(const std::string& key);
  void keep(const std::string& key, std::shared_ptr<CompiledGrammar> grammar);
  Rule json_answer(Grammar& g, const std::string& schema, Reasoning reasoning) const;

  std::shared_ptr<const TokenTrie> trie_;
  const ReasoningTags& tags_;
  bool has_space_prefix_;
  std::mutex mutex_;         // for recent_; a grammar is compiled without it, so that a slow one holds up no other
  std::list<Entry> recent_;  // the most recently used first
};

}  // namespace tarn::grammar

#include "models/tools/free_text.h"

#include <bitset>
#include <utility>
#include <vector>

namespace tarn::tools {
namespace {

using grammar::Grammar;
using grammar::Rule;

// An Aho-Corasick automaton, with a rule for each state. A state is what has been seen of a trigger.
class TriggerAutomaton {
 public:
  TriggerAutomaton(Grammar& grammar, Triggers anywhere, Triggers at_start, std::string_view skipped)
      : g_(grammar), anywhere_(std::move(anywhere)), at_start_(std::move(at_start)), skipped_(skipped) {
    at_start_.insert(anywhere_.begin(), anywhere_.end());
    for (const char byte : skipped_) special_.set(byte);
    for (const auto& [text, then] : at_start_) {
      for (const unsigned char byte : text) special_.set(byte);
    }
  }

  Rule build() {
    const Rule start = rule_of({true, ""});
    while (!unfinished_.empty()) {
      const State state = std::move(unfinished_.back());
      unfinished_.pop_back();
      std::map<Rule, std::bitset<256>> bytes_to = {{rule_of({false, ""}), ~special_}};
      for (int byte = 0; byte < 256; ++byte) {
        if (special_[byte]) bytes_to[after(state, static_cast<char>(byte))].set(byte);
      }
      for (const auto& [target, bytes] : bytes_to)
        g_.add_alternative(rules_[state], g_.sequence({g_.byte_in(bytes), target}));
    }
    return start;
  }

 private:
  using State = std::pair<bool, std::string>;  // whether it is at the start, and what has been seen

  Rule after(const State& state, char byte) {
    if (state.first && state.second.empty() && contains(skipped_, byte)) return rule_of(state);
    std::string seen = state.second + byte;
    for (bool is_at_start = state.first; !seen.empty(); is_at_start = false, seen.erase(0, 1)) {
      const Triggers& triggers = is_at_start ? at_start_ : anywhere_;
      const auto next = triggers.lower_bound(seen);
      if (next == triggers.end() || !next->first.starts_with(seen)) continue;
      return next->first == seen ? next->second : rule_of({is_at_start, seen});
    }
    return rule_of({false, ""});
  }

  Rule rule_of(const State& state) {
    const auto [entry, is_new] = rules_.try_emplace(state);
    if (is_new) {
      entry->second = g_.choice({end_});
      unfinished_.push_back(state);
    }
    return entry->second;
  }

  Grammar& g_;
  Rule end_ = g_.empty();
  Triggers anywhere_;
  Triggers at_start_;
  std::string_view skipped_;
  std::bitset<256> special_;
  std::map<State, Rule> rules_;
  std::vector<State> unfinished_;
};

}  // namespace

Rule free_text(Grammar& grammar, Triggers anywhere, Triggers at_start, std::string_view skipped) {
  return TriggerAutomaton(grammar, std::move(anywhere), std::move(at_start), skipped).build();
}

}  // namespace tarn::tools

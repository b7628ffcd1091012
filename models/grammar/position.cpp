#include "models/grammar/position.h"

#include <algorithm>

#include "core/strings.h"

namespace tarn::grammar {
namespace {

// For one mask. Beyond that, a way is taken to be open; if it is not, the answer is cut off there.
constexpr int kMaxPositionsSearched = 1 << 15;

}  // namespace

Position Position::with_state(Automaton::State state) const {
  Position same = *this;
  same.state_ = state;
  return same;
}

void Position::accept(Automaton& automaton, std::string_view text) {
  for (const char byte : text) advance(automaton, byte);
  for (JsonSet& set : sets_) set.share_items();
}

// Few tokens need a look: those that may end an item, and those that spell an earlier one further.
void Position::forbid_repeats(Automaton& automaton, const TokenTrie& trie, TokenTrie::Mask& mask) const {
  const auto is_allowed = [&](Token token) { return token < trie.size() && (mask[token / 8] >> token % 8 & 1) != 0; };
  const auto forbid = [&](Token token) { mask[token / 8] &= ~(1 << token % 8); };
  const bool is_in_string = std::ranges::all_of(sets_, &JsonSet::is_in_string);
  int searched = 0;
  for (const Token token : trie.closing_tokens()) {
    const std::string& text = trie.spelling(token);
    if (!is_allowed(token) || (is_in_string && !contains(text, sets_.empty() ? '[' : '"'))) continue;
    Position after = *this;
    const bool is_valid = std::ranges::all_of(text, [&](char byte) { return after.advance(automaton, byte); });
    if (!is_valid || !after.can_avoid_repeat(automaton, searched)) forbid(token);
  }
  if (!may_repeat()) return;
  std::vector<Position> path = {*this};
  trie.walk([&](size_t depth, char byte, Token token) {
    if (automaton.next(path[depth].state_, byte) == Automaton::kDead) return false;
    path.resize(depth + 2);
    Position& after = path.back() = path[depth];
    if (!after.advance(automaton, byte) || !after.may_repeat()) return false;
    if (is_allowed(token) && !after.can_avoid_repeat(automaton, searched)) forbid(token);
    return true;
  });
}

bool Position::advance(Automaton& automaton, char byte, bool ends_at_item) {
  const bool opens_set = byte == '[' && automaton.is_before_set(state_);
  state_ = automaton.next(state_, byte);
  // An alternative that is no set may be all that remains.
  if (!automaton.is_in_set(state_) && byte != ']') sets_.clear();
  for (size_t i = sets_.size(); i-- > 0;) {
    const JsonSet::Step step = sets_[i].take(byte);
    if (step == JsonSet::Step::kRepeatedItem) return false;
    if (step == JsonSet::Step::kEnd || (step == JsonSet::Step::kNewItem && ends_at_item && i == 0))
      sets_.erase(sets_.begin() + i);
  }
  if (opens_set) sets_.emplace_back();
  return state_ != Automaton::kDead;
}

bool Position::may_repeat() const { return std::ranges::any_of(sets_, &JsonSet::may_repeat); }

// Searches for an end of the item, or for a byte that sets it apart from the earlier ones.
bool Position::can_avoid_repeat(Automaton& automaton, int& searched) const {
  if (!may_repeat()) return true;
  std::vector<Position> open = {*this};
  for (; !open.empty() && searched < kMaxPositionsSearched; ++searched) {
    Position from = std::move(open.back());
    open.pop_back();
    from.sets_.erase(from.sets_.begin(), std::ranges::find_if(from.sets_, &JsonSet::may_repeat));
    // White space between values is never needed.
    for (int byte = from.sets_.back().is_in_string() ? ' ' : ' ' + 1; byte < 256; ++byte) {
      if (automaton.next(from.state_, byte) == Automaton::kDead) continue;
      Position after = from;
      if (!after.advance(automaton, static_cast<char>(byte), /*ends_at_item=*/true)) continue;
      if (!after.may_repeat()) return true;
      open.push_back(std::move(after));
    }
  }
  return !open.empty();
}

}  // namespace tarn::grammar

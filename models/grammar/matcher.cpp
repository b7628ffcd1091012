#include "models/grammar/matcher.h"

#include <algorithm>
#include <bit>

namespace tarn::grammar {
namespace {

constexpr size_t kMaxMasks = 512;
constexpr size_t kMaxForcedBytes = 128;

// Trying all tokens may reach new states at every step: `.*a.{30}` has a billion. So once an automaton is large, it
// keeps only those that answers are in. A scratch automaton gives the same result, since no state depends on earlier
// texts.
template <class Walk>
auto look_ahead(Automaton& automaton, Automaton::State state, const Walk& walk) {
  if (!automaton.is_large()) return walk(automaton, state);
  Automaton scratch = automaton.starting_at(state);
  return walk(scratch, Automaton::kStart);
}

}  // namespace

bool CompiledGrammar::is_large() const {
  const std::scoped_lock lock(mutex_);
  return automaton_.is_large();
}

size_t CompiledGrammar::bytes() const {
  const std::scoped_lock lock(mutex_);
  return automaton_.bytes() + masks_.size() * trie_->size() / 8;
}

bool CompiledGrammar::allows_text(State state) {
  const std::scoped_lock lock(mutex_);
  return !cached_mask(state).empty();
}

bool CompiledGrammar::matches(State state) {
  const std::scoped_lock lock(mutex_);
  return automaton_.matches(state);
}

TokenTrie::Mask CompiledGrammar::allowed_tokens(State state) {
  const std::scoped_lock lock(mutex_);
  return with_end_tokens(cached_mask(state), state);
}

std::optional<TokenTrie::Mask> CompiledGrammar::without_repeats(const Position& position) {
  if (!automaton_.has_sets()) return {};
  const std::scoped_lock lock(mutex_);
  const TokenTrie::Mask& all = cached_mask(position.state());
  TokenTrie::Mask mask = all;
  const auto forbid = [&](Automaton& automaton, State from) {
    position.with_state(from).forbid_repeats(automaton, *trie_, mask);
  };
  if (!all.empty()) look_ahead(automaton_, position.state(), forbid);
  if (mask == all) return {};
  return std::ranges::any_of(mask, std::identity{}) ? with_end_tokens(std::move(mask), position.state())
                                                    : TokenTrie::Mask();
}

void CompiledGrammar::accept(Position& position, Token token) {
  const std::scoped_lock lock(mutex_);
  position.accept(automaton_, trie_->spelling(token));
}

bool CompiledGrammar::allows(State state, Token token) {
  if (token >= trie_->size() || trie_->spelling(token).empty()) return false;
  const std::scoped_lock lock(mutex_);
  for (const char byte : trie_->spelling(token)) state = automaton_.next(state, byte);
  return state != Automaton::kDead;
}

std::vector<Token> CompiledGrammar::forced_tokens(State state) {
  const std::scoped_lock lock(mutex_);
  std::string text;
  for (auto byte = automaton_.forced_byte(state); byte && text.size() < kMaxForcedBytes;
       byte = automaton_.forced_byte(state)) {
    text.push_back(static_cast<char>(*byte));
    state = automaton_.next(state, *byte);
  }
  std::vector<Token> tokens;
  for (std::string_view rest = text; const std::optional<Token> token = trie_->longest_token(rest);) {
    tokens.push_back(*token);
    rest.remove_prefix(trie_->spelling(*token).size());
  }
  return tokens;
}

const TokenTrie::Mask& CompiledGrammar::cached_mask(State state) {
  if (const auto found = masks_.find(state); found != masks_.end()) return found->second;
  if (masks_.size() == kMaxMasks) masks_.clear();
  const auto allowed = [&](Automaton& automaton, State from) { return trie_->allowed(automaton, from); };
  return masks_.emplace(state, look_ahead(automaton_, state, allowed)).first->second;
}

TokenTrie::Mask CompiledGrammar::with_end_tokens(TokenTrie::Mask mask, State state) const {
  if (automaton_.matches(state)) {
    for (const Token token : trie_->end_tokens()) mask[token / 8] |= 1 << token % 8;
  }
  return mask;
}

TokenTrie::Mask GrammarMatcher::mask() const {
  return without_repeats_ ? *without_repeats_ : grammar_->allowed_tokens(position_.state());
}

bool GrammarMatcher::allows(Token token) const {
  if (!grammar_->allows(position_.state(), token)) return false;
  return !without_repeats_ || (!without_repeats_->empty() && ((*without_repeats_)[token / 8] >> token % 8 & 1) != 0);
}

void GrammarMatcher::accept(Token token) {
  grammar_->accept(position_, token);
  without_repeats_ = grammar_->without_repeats(position_);
}

std::vector<Token> GrammarMatcher::allowed_tokens() const {
  const TokenTrie::Mask allowed = mask();
  std::vector<Token> tokens;
  for (Token first = 0; first / 8 < std::ssize(allowed); first += 8) {
    for (unsigned bits = allowed[first / 8]; bits != 0; bits &= bits - 1)
      tokens.push_back(first + std::countr_zero(bits));
  }
  return tokens;
}

void GrammarMatcher::restrict(std::span<float> logits) const {
  TokenTrie::Mask mask = this->mask();
  mask.resize(ceil_div(std::ssize(logits), 8));
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  for (size_t first = 0; first < logits.size(); first += 8) {
    const unsigned bits = mask[first / 8];
    const std::span<float> eight = logits.subspan(first, std::min<size_t>(8, logits.size() - first));
    if (bits == 0) std::ranges::fill(eight, kNever);
    if (bits == 0 || bits == 0xFF) continue;
    for (size_t i = 0; i < eight.size(); ++i) eight[i] = (bits >> i & 1) != 0 ? eight[i] : kNever;
  }
}

}  // namespace tarn::grammar

#include "models/grammar/matcher.h"

#include <algorithm>

namespace tarn::grammar {
namespace {

constexpr size_t kMaxMasks = 512;

}  // namespace

const TokenTrie::Mask& CompiledGrammar::mask(Automaton::State state) {
  if (const auto found = masks_.find(state); found != masks_.end()) return found->second;
  if (masks_.size() == kMaxMasks) masks_.clear();
  return masks_.emplace(state, trie_->allowed(automaton_, state)).first->second;
}

void GrammarMatcher::restrict(std::span<float> logits) const {
  TokenTrie::Mask mask = guide_->mask(state_);
  if (is_satisfied()) {
    for (const Token token : guide_->trie_->end_tokens()) mask[token / 8] |= 1 << token % 8;
  }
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

void GrammarMatcher::accept(Token token) {
  for (const char byte : guide_->trie_->spelling(token)) state_ = guide_->automaton_.next(state_, byte);
}

}  // namespace tarn::grammar

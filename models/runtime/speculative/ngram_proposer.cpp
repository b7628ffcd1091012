#include "models/runtime/speculative/ngram_proposer.h"

#include <algorithm>

namespace tarn {
namespace {

constexpr Index kMinNgram = 3;
constexpr Index kMaxNgram = 16;  // longer ones predict no better

// One more row costs up to a third of a step, so a draft token must be accepted more often than that.
constexpr double kMinAcceptanceChance = 0.4;
constexpr double kMovingAverageWeight = 0.125;

// The end of the longest earlier occurrence of the last tokens, and of equally long ones the latest.
std::optional<Index> find_source(std::span<const Token> tokens) {
  std::optional<Index> best;
  Index longest = kMinNgram - 1;
  for (Index end = std::ssize(tokens) - 1; end > longest && longest < kMaxNgram; --end) {
    Index length = 0;
    while (length < std::min(end, kMaxNgram) && tokens[end - 1 - length] == tokens.rbegin()[length]) ++length;
    if (length <= longest) continue;
    longest = length;
    best = end;
  }
  return best;
}

}  // namespace

std::span<const Token> NgramProposer::propose(std::span<const Token> tokens, Index max_tokens) {
  if (!source_) source_ = find_source(tokens);
  if (!source_) return {};
  Index count = 0;
  for (double chance = acceptance_rate_; chance >= kMinAcceptanceChance && count < max_tokens;
       chance *= acceptance_rate_)
    ++count;
  return tokens.subspan(*source_, std::min(count, std::ssize(tokens) - *source_));
}

void NgramProposer::observe(std::span<const Token> tokens) {
  if (!source_) return;
  const bool is_accepted = tokens[*source_] == tokens.back();
  acceptance_rate_ += kMovingAverageWeight * ((is_accepted ? 1 : 0) - acceptance_rate_);
  source_ = is_accepted ? std::optional(*source_ + 1) : std::nullopt;
}

}  // namespace tarn

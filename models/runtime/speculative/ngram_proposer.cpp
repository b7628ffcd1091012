#include "models/runtime/speculative/ngram_proposer.h"

#include <algorithm>

namespace tarn {
namespace {

constexpr Index kShortestMatch = 3;
constexpr Index kLongestMatch = 16;  // longer ones predict no better

// One more row costs up to a third of a step, so it must be likelier than that to save one.
constexpr double kMinChance = 0.4;
constexpr double kWeightOfNews = 0.125;

// The end of the longest earlier copy of the last tokens, and of those the latest.
std::optional<Index> find_source(std::span<const Token> tokens) {
  std::optional<Index> best;
  Index longest = kShortestMatch - 1;
  for (Index end = std::ssize(tokens) - 1; end > longest && longest < kLongestMatch; --end) {
    Index length = 0;
    while (length < std::min(end, kLongestMatch) && tokens[end - 1 - length] == tokens.rbegin()[length]) ++length;
    if (length <= longest) continue;
    longest = length;
    best = end;
  }
  return best;
}

}  // namespace

std::span<const Token> NgramProposer::guess(std::span<const Token> tokens, Index most) {
  if (!source_) source_ = find_source(tokens);
  if (!source_) return {};
  Index count = 0;
  for (double chance = hit_rate_; chance >= kMinChance && count < most; chance *= hit_rate_) ++count;
  return tokens.subspan(*source_, std::min(count, std::ssize(tokens) - *source_));
}

void NgramProposer::learn(std::span<const Token> tokens) {
  if (!source_) return;
  const bool is_hit = tokens[*source_] == tokens.back();
  hit_rate_ += kWeightOfNews * ((is_hit ? 1 : 0) - hit_rate_);
  source_ = is_hit ? std::optional(*source_ + 1) : std::nullopt;
}

}  // namespace tarn

#include "models/runtime/speculative/acceptance.h"

#include <algorithm>

namespace tarn {
namespace {

constexpr double kOutcomeDecay = 0.98;
constexpr double kPriorTokens = 4;
constexpr double kPriorRate = 0.75;
constexpr double kMaxPriorChance = 0.98;

}  // namespace

void Acceptance::Outcomes::add(double confidence, bool is_accepted) {
  tokens = kOutcomeDecay * tokens + 1;
  accepted = kOutcomeDecay * accepted + (is_accepted ? 1 : 0);
  expected = kOutcomeDecay * expected + confidence;
}

Index Acceptance::bin_of(double confidence) {
  return std::ranges::upper_bound(kBinEdges, confidence) - kBinEdges.begin();
}

void Acceptance::record(double confidence, bool is_accepted) {
  all_.add(confidence, is_accepted);
  bins_[bin_of(confidence)].add(confidence, is_accepted);
}

// A bin with few outcomes borrows from all, so that a useless proposer need not fail in each to be found out.
double Acceptance::chance(double confidence) const {
  const double prior = std::min(confidence * (all_.accepted + 1) / (all_.expected + 1), kMaxPriorChance);
  const Outcomes& bin = bins_[bin_of(confidence)];
  return (bin.accepted + kPriorTokens * prior) / (bin.tokens + kPriorTokens);
}

double Acceptance::rate() const { return (all_.accepted + kPriorTokens * kPriorRate) / (all_.tokens + kPriorTokens); }

}  // namespace tarn

#include "models/runtime/speculative/speedup.h"

namespace tarn {
namespace {

// What to expect of a draft's first tokens.
struct DraftPrefix {
  void extend(const DraftChances& draft) {
    const double rejected_here = all_accepted * (1 - draft.chances[length]);
    if (draft.rows_lost_on_rejection > 0)
      recomputed_rows += rejected_here * static_cast<double>(draft.rows_lost_on_rejection + length);
    all_accepted -= rejected_here;
    accepted += all_accepted;
    ++length;
  }

  Index length = 0;
  double all_accepted = 1;  // a chance
  double accepted = 0;
  double recomputed_rows = 0;
};

}  // namespace

double SpeedupModel::speedup(double accepted, Index draft_rows, double recomputed_rows, double drafting_time) const {
  const double added_time = std::max(costs_.of(rows_ + draft_rows) - costs_.of(rows_), 0.0) +
                            recomputed_rows * costs_.per_row() + drafting_time;
  return (1 + accepted / static_cast<double>(sequences_)) / (1 + added_time / costs_.of(sequences_));
}

double SpeedupModel::of(const DraftChances& draft, double drafting_time) const {
  const auto count = static_cast<double>(sequences_);
  const Index longest = std::min(std::ssize(draft.chances), (kMaxSpeculativeRows - rows_) / sequences_);
  double best = speedup(0, 0, 0, drafting_time);
  for (DraftPrefix prefix; prefix.length < longest;) {
    prefix.extend(draft);
    best = std::max(best, speedup(count * prefix.accepted, sequences_ * prefix.length, count * prefix.recomputed_rows,
                                  drafting_time));
  }
  return best;
}

double SpeedupModel::if_extended(DraftChances draft, Index more, double chance, double time_per_token) const {
  double best = 0;
  for (Index i = 0; i < more; ++i) {
    draft.chances.push_back(chance);
    best = std::max(best, of(draft, time_per_token * static_cast<double>(draft.chances.size())));
  }
  return best;
}

// Rows go to the likeliest tokens first. A step's cost is not convex in its rows, so every count is tried.
std::vector<Index> SpeedupModel::best_lengths(std::span<const DraftChances> drafts, Index max_rows) const {
  std::vector<DraftPrefix> prefixes(drafts.size());
  const auto next_chance = [&](size_t i) {
    const DraftPrefix& prefix = prefixes[i];
    return prefix.length < std::ssize(drafts[i].chances) ? prefix.all_accepted * drafts[i].chances[prefix.length] : 0;
  };
  std::vector<Index> lengths(drafts.size());
  double best = 1;
  for (Index rows = 1; rows <= max_rows; ++rows) {
    size_t likeliest = 0;
    for (size_t i = 1; i < drafts.size(); ++i) likeliest = next_chance(i) > next_chance(likeliest) ? i : likeliest;
    if (next_chance(likeliest) == 0) break;
    prefixes[likeliest].extend(drafts[likeliest]);
    double accepted = 0;
    double recomputed_rows = 0;
    for (const DraftPrefix& prefix : prefixes) {
      accepted += prefix.accepted;
      recomputed_rows += prefix.recomputed_rows;
    }
    if (const double expected = speedup(accepted, rows, recomputed_rows, 0); expected > best) {
      best = expected;
      std::ranges::transform(prefixes, lengths.begin(), &DraftPrefix::length);
    }
  }
  return lengths;
}

}  // namespace tarn

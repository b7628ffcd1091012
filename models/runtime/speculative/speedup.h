#pragma once

#include <vector>

#include "models/runtime/speculative/step_costs.h"

namespace tarn {

// The chances of one sequence's draft tokens, each given that those before it are accepted.
struct DraftChances {
  std::vector<double> chances;
  // A recurrent state cannot be rolled back, so after a rejection the sequence's own rows in this step are recomputed,
  // along with the accepted draft tokens. This counts those own rows, and is zero for a model without such a state.
  Index rows_lost_on_rejection = 0;
};

// The expected tokens a second of one step with drafts, over those of the same step without.
class SpeedupModel {
 public:
  // Without drafts the step has this many rows, and samples a token for this many sequences.
  SpeedupModel(const StepCosts& costs, Index rows, Index sequences)
      : costs_(costs), rows_(rows), sequences_(sequences) {}

  // At the best length, if all sequences have drafts like this one, which took `drafting_time` steps to make.
  double of(const DraftChances& draft, double drafting_time = 0) const;

  // The same at best, if at least one and at most `more` tokens are added, each with this chance and time.
  double if_extended(DraftChances draft, Index more, double chance, double time_per_token) const;

  // How many tokens of each draft to verify, with at most `max_rows` in all.
  std::vector<Index> best_lengths(std::span<const DraftChances> drafts, Index max_rows) const;

 private:
  double speedup(double accepted, Index draft_rows, double recomputed_rows, double drafting_time) const;

  const StepCosts& costs_;
  Index rows_;
  Index sequences_;
};

}  // namespace tarn

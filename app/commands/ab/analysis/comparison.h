#pragma once

#include "app/commands/ab/analysis/arm.h"

namespace tarn::ab {

// With fewer, one disturbed round is not trimmed away, and rounds that agree by chance give a narrow interval.
inline constexpr Index kMinRoundsToRecommend = 5;

// Where and how the comparison was made.
struct Setup {
  std::string command;  // quoted for a shell
  std::string version;
  std::string machine;
  std::string date;
};

struct Comparison {
  Setup setup;
  std::string workload;
  std::string subject;  // for people: what was run
  Index rounds = 0;
  std::optional<Index> lower_bound;  // of a replay
  std::vector<Arm> arms;
  std::optional<std::string> why_no_cuda_pool;  // among the default arms

  // Compares each arm with the first that did not fail, of which there must be one.
  void judge();

  const Arm* baseline() const;
  std::vector<const Arm*> survivors() const;

  // Of each ratio's interval, so that those of all arms and metrics hold together with kConfidence.
  double confidence() const;
  // Whether more rounds would add little.
  bool is_precise() const;

  // As the baseline. Nothing if that cannot be told.
  std::optional<bool> has_same_output(const Arm& arm) const;
  // The name of a setting in which it differs from the baseline, and which may change the outputs.
  std::optional<std::string> why_output_may_differ(const Arm& arm) const;
  bool outputs_identical() const;
  const Arm* faulty_arm() const;

  // Of a replay: the peak of what the arm reserved, over the most bytes that were ever live.
  std::optional<double> reserved_over_bound(const Arm& arm) const;
};

}  // namespace tarn::ab

#include "app/commands/ab/rounds.h"

#include <numeric>
#include <random>

#include "app/terminal/progress.h"

namespace tarn::ab {
namespace {

// Of a workload so short that the time would allow thousands.
constexpr Index kMaxRounds = 200;

// Nothing if the arm fails.
std::optional<Sample> take(const Invocation& invocation, const SampleSpec& spec, Arm& arm) {
  if (arm.failed()) return {};
  const ChildResult child = run_child(invocation, spec.serialize());
  std::optional<Sample> sample = Sample::parse(child.output);
  if (sample) {
    arm.hashes.push_back(sample->hash);
  } else {
    arm.failure = child.failure.empty() ? "exited without a result" : child.failure;
  }
  return sample;
}

// Where a malloc puts its blocks is its own affair.
bool has_block_map(const Arm& arm) {
  const AllocatorKind* kind = find_allocator_kind(arm.allocator);
  return kind != nullptr && kind->is_built_in && kind->name != "malloc";
}

// Untimed samples, which fill the page cache and record what would disturb a timed one. The block map's own memory
// would in turn disturb the profile.
void warm_up(const AbFlags& flags, const std::vector<SamplePlan>& plans, std::vector<Arm>& arms, ProgressBar& bar) {
  std::string trace_path = flags.trace.value_or("");
  for (size_t i = 0; i < arms.size(); ++i) {
    Arm& arm = arms[i];
    bar.show(fmt::format("warming up: {}", arm.label), static_cast<Index>(i), std::ssize(arms));
    SampleSpec profiled = plans[i].spec;
    profiled.records_timeline = true;
    profiled.trace_path = trace_path;
    if (std::optional<Sample> sample = take(plans[i].invocation, profiled, arm)) {
      arm.profile = std::move(sample->profile);
      trace_path.clear();
    }
    if (!flags.html || !has_block_map(arm)) continue;
    SampleSpec mapped = plans[i].spec;
    mapped.records_blocks = true;
    if (std::optional<Sample> sample = take(plans[i].invocation, mapped, arm))
      arm.block_map = std::move(sample->block_map);
  }
}

// As far as is known by now. It is at most the rounds so far once it is time to stop.
Index planned_rounds(const Limits& limits, Comparison& comparison, double seconds_left, double round_seconds) {
  if (comparison.baseline() == nullptr) return 0;
  if (limits.rounds) return *limits.rounds;
  if (comparison.rounds < kMinRoundsToRecommend) return kMinRoundsToRecommend;
  comparison.judge();
  if (comparison.is_precise()) return comparison.rounds;
  const double fitting = std::clamp(seconds_left / round_seconds, 0.0, double{kMaxRounds});
  return std::min(comparison.rounds + static_cast<Index>(fitting), kMaxRounds);
}

}  // namespace

void run_rounds(const AbFlags& flags, const std::vector<SamplePlan>& plans, Comparison& comparison) {
  ProgressBar bar;
  const Stopwatch clock;
  warm_up(flags, plans, comparison.arms, bar);

  std::vector<size_t> turns(plans.size());
  std::iota(turns.begin(), turns.end(), 0);
  std::mt19937 random(std::random_device{}());
  for (double round_seconds = 0;; ++comparison.rounds) {
    const Index rounds =
        planned_rounds(flags.limits, comparison, flags.limits.seconds - clock.seconds(), round_seconds);
    if (comparison.rounds >= rounds) break;
    const Stopwatch round_clock;
    std::ranges::shuffle(turns, random);
    for (Index done = comparison.rounds * std::ssize(turns); const size_t i : turns) {
      Arm& arm = comparison.arms[i];
      bar.show(fmt::format("round {}: {}", comparison.rounds + 1, arm.label), done++, rounds * std::ssize(turns));
      if (std::optional<Sample> sample = take(plans[i].invocation, plans[i].spec, arm))
        arm.samples.push_back(std::move(*sample));
    }
    round_seconds = round_clock.seconds();
  }
  if (comparison.baseline() != nullptr) comparison.judge();
}

}  // namespace tarn::ab

#include "app/commands/ab/analysis/comparison.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "alloc/memory/registry.h"

namespace tarn::ab {
namespace {

// An interval from fewer is too often narrow by chance.
constexpr Index kMinRoundsToStop = 10;

// Stopping as soon as a difference shows would find differences that are not there. So it is the width that counts,
// except for a difference that no luck could produce. A tie that is this narrow is conclusive.
bool is_narrow(const Estimate& ratio) {
  const double width = std::log(ratio.high / ratio.low);
  return width < std::log(1.05) || std::abs(std::log(ratio.value)) > 2 * width;
}

// A build that records no profile hashes concurrent requests as they interleave, which depends on its flags.
bool hash_alike(const Comparison& comparison, const Arm& a, const Arm& b) {
  const auto interleaves = [&](const Arm& arm) { return comparison.workload == "batch" && arm.profile.phases.empty(); };
  return interleaves(a) == interleaves(b) && (!interleaves(a) || a.flags == b.flags);
}

// Among the arms that must give the same bits as this one. A tie goes to the first that is not a user's plug-in.
std::uint64_t commonest_hash(const Comparison& comparison, const Arm& like) {
  std::vector<std::uint64_t> all;
  std::map<std::uint64_t, Index> votes;
  for (const bool is_plugin : {false, true}) {
    for (const Arm& arm : comparison.arms) {
      const bool must_agree = arm.numerics == like.numerics && hash_alike(comparison, arm, like);
      if (must_agree && plugin_path(arm.allocator).has_value() == is_plugin)
        all.insert(all.end(), arm.hashes.begin(), arm.hashes.end());
    }
  }
  for (const std::uint64_t hash : all) ++votes[hash];
  return std::ranges::max(all, {}, [&](std::uint64_t hash) { return votes[hash]; });
}

bool always_gives(const Arm& arm, std::uint64_t hash) {
  return std::ranges::count(arm.hashes, hash) == std::ssize(arm.hashes);
}

}  // namespace

void Comparison::judge() {
  const Arm& first = *baseline();
  const double level = confidence();
  for (Arm& arm : arms) {
    arm.differences = {};
    arm.is_faulty = !arm.failed() && !always_gives(arm, commonest_hash(*this, arm));
    if (arm.failed()) continue;
    for (const Metric metric : kMetrics) {
      const std::vector<double> values = arm.values(metric);
      const std::vector<double> against = first.values(metric);
      if (values.empty() || against.empty()) continue;
      arm.differences[static_cast<size_t>(metric)] =
          &arm == &first ? Difference() : difference_of(metric, values, against, level);
    }
  }
}

const Arm* Comparison::baseline() const {
  const auto found = std::ranges::find_if_not(arms, &Arm::failed);
  return found == arms.end() ? nullptr : &*found;
}

std::vector<const Arm*> Comparison::survivors() const {
  std::vector<const Arm*> found;
  for (const Arm& arm : arms) {
    if (!arm.failed()) found.push_back(&arm);
  }
  return found;
}

// Bonferroni's correction.
double Comparison::confidence() const {
  const Index metrics =
      std::ranges::count_if(kMetrics, [&](Metric metric) { return !baseline()->values(metric).empty(); });
  const Index intervals = metrics * (std::ssize(survivors()) - 1);
  return 1 - (1 - kConfidence) / static_cast<double>(std::max<Index>(intervals, 1));
}

bool Comparison::is_precise() const {
  if (rounds < kMinRoundsToStop) return false;
  for (const Arm& arm : arms) {
    for (const Metric metric : {Metric::kTime, Metric::kTokenP99}) {
      const std::optional<Difference>& difference = arm.difference(metric);
      if (difference && !is_narrow(difference->ratio)) return false;
    }
  }
  return true;
}

std::optional<bool> Comparison::has_same_output(const Arm& arm) const {
  if (arm.failed()) return {};
  const Arm& first = *baseline();
  if (!hash_alike(*this, arm, first)) return {};
  return always_gives(arm, first.hashes.front());
}

std::optional<std::string> Comparison::why_output_may_differ(const Arm& arm) const {
  const auto [own, first] = std::ranges::mismatch(arm.numerics, baseline()->numerics);
  return own == arm.numerics.end() ? std::nullopt : std::optional(own->first);
}

bool Comparison::outputs_identical() const {
  return std::ranges::none_of(arms, [&](const Arm& arm) { return has_same_output(arm) == false; });
}

const Arm* Comparison::faulty_arm() const {
  const auto found = std::ranges::find_if(arms, &Arm::is_faulty);
  return found == arms.end() ? nullptr : &*found;
}

std::optional<double> Comparison::reserved_over_bound(const Arm& arm) const {
  const std::optional<Index> reserved = arm.reserved_bytes();
  if (!reserved || !lower_bound) return {};
  return static_cast<double>(*reserved) / static_cast<double>(std::max<Index>(*lower_bound, 1));
}

}  // namespace tarn::ab

#include "app/commands/ab/analysis/comparison.h"

#include <algorithm>
#include <map>

#include "core/error.h"

namespace tarn::ab {
namespace {

// That every interval of a comparison holds its true ratio, all together.
constexpr double kConfidence = 0.95;

// The baseline may be the one that is wrong. On a tie, the earlier arm's wins.
std::uint64_t commonest_hash(const std::vector<Arm>& arms) {
  std::vector<std::uint64_t> all;
  std::map<std::uint64_t, Index> votes;
  for (const Arm& arm : arms) all.insert(all.end(), arm.hashes.begin(), arm.hashes.end());
  for (const std::uint64_t hash : all) ++votes[hash];
  return std::ranges::max(all, {}, [&](std::uint64_t hash) { return votes[hash]; });
}

// "A", or "A (or B, C)" with those that the test cannot tell from it.
template <class Test>
std::string with_equals(const Arm& chosen, const std::vector<Arm>& arms, const Test& is_equal) {
  std::vector<std::string> names;
  for (const Arm& arm : arms) {
    if (&arm != &chosen && !arm.failed() && is_equal(arm)) names.push_back(arm.allocator);
  }
  return names.empty() ? chosen.allocator
                       : fmt::format("{} (or {})", chosen.allocator, list_names(names, std::identity{}));
}

// Names the likeliest cause, where the counts show one.
std::string reason(const Arm& arm, const Arm& baseline) {
  for (const auto& [key, noun] :
       {std::pair("page_faults", "page faults"), std::pair("upstream_calls", "calls upstream")}) {
    const Index fewer = (arm.ratio.value < 1 ? arm : baseline).count(key);
    const Index more = (arm.ratio.value < 1 ? baseline : arm).count(key);
    if (more > fewer + fewer / 2 + 1000)
      return fmt::format(", with {} {} against {}", arm.count(key), noun, baseline.count(key));
  }
  return "";
}

}  // namespace

const OrderedJson& Arm::typical_counts() const {
  std::vector<const OrderedJson*> order;
  order.reserve(counts.size());
  for (const OrderedJson& sample : counts) order.push_back(&sample);
  std::ranges::sort(order, {}, [](const OrderedJson* sample) { return (*sample)["page_faults"].get<Index>(); });
  return *order[order.size() / 2];
}

void Comparison::judge() {
  const Arm* first = baseline();
  const auto top_logprobs = static_cast<double>(std::ranges::count_if(arms, std::not_fn(&Arm::failed)) - 1);
  const std::uint64_t usual = commonest_hash(arms);
  for (Arm& arm : arms) {
    if (arm.failed()) continue;
    arm.same_outputs = std::ranges::count(arm.hashes, usual) == std::ssize(arm.hashes);
    arm.verdict = "baseline";
    if (&arm == first) continue;
    arm.ratio = paired_ratio(arm.seconds, first->seconds, 1 - (1 - kConfidence) / top_logprobs);
    arm.verdict = "tie";
    if (arm.ratio.high < 1) arm.verdict = "faster";
    if (arm.ratio.low > 1) arm.verdict = "slower";
  }
}

const Arm* Comparison::baseline() const {
  const auto found = std::ranges::find_if_not(arms, &Arm::failed);
  return found == arms.end() ? nullptr : &*found;
}

bool Comparison::outputs_identical() const { return std::ranges::all_of(arms, &Arm::same_outputs); }

std::string Comparison::conclusion() const {
  if (const auto odd = std::ranges::find(arms, false, &Arm::same_outputs); odd != arms.end()) {
    return fmt::format("Do not use {}: its outputs differ from the others', so memory is being corrupted.",
                       odd->allocator);
  }
  const Arm& first = *baseline();
  const Arm* best = &first;
  const Arm* worst = &first;
  std::optional<double> hidden_gain;
  for (const Arm& arm : arms) {
    if (arm.verdict == "faster" && arm.ratio.value < best->ratio.value) best = &arm;
    if (arm.verdict == "slower" && arm.ratio.value > worst->ratio.value) worst = &arm;
    if (arm.verdict == "tie") hidden_gain = std::max(hidden_gain.value_or(0), 1 - arm.ratio.low);
  }
  if (best != &first) {
    const auto as_fast = [&](const Arm& arm) {
      return arm.verdict == "faster" && paired_ratio(arm.seconds, best->seconds, kConfidence).low <= 1;
    };
    return fmt::format("Use {}: it takes {:.1f}% less time than {}{}.", with_equals(*best, arms, as_fast),
                       100 * (1 - best->ratio.value), first.allocator, reason(*best, first));
  }
  if (worst != &first) {
    return fmt::format("Use {}: {} takes {:.1f}% more time{}.",
                       with_equals(first, arms, [](const Arm& arm) { return arm.verdict == "tie"; }), worst->allocator,
                       100 * (worst->ratio.value - 1), reason(*worst, first));
  }
  if (!hidden_gain)
    return fmt::format("Only {} ran to the end, so there is nothing to compare it with.", first.allocator);
  if (*hidden_gain > 0.25)
    return "There is no measurable difference, but the timings vary too much to rule one out; try more rounds (-r).";
  return fmt::format("The allocator makes no measurable difference here: none can be more than {:.1f}% faster than {}.",
                     100 * *hidden_gain, first.allocator);
}

}  // namespace tarn::ab

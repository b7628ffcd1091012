#include "app/commands/ab/analysis/recommendation.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/strings.h"
#include "core/units.h"

namespace tarn::ab {
namespace {

using Direction = Difference::Direction;

// One arm is better than another in one metric.
struct Advantage {
  const Arm* better;
  const Arm* worse;
  Metric metric;
  Estimate ratio;  // of the better to the worse
};

// Between any two arms. Only a metric in which some arm differs from the baseline counts, since the confidence allows
// for those pairs alone. The largest that the intervals vouch for come first.
std::vector<Advantage> advantages_in(const Comparison& comparison) {
  const std::vector<const Arm*> arms = comparison.survivors();
  const double confidence = comparison.confidence();
  std::vector<Advantage> found;
  for (const Metric metric : kMetrics) {
    const auto differs = [&](const Arm* arm) {
      const std::optional<Difference>& difference = arm->difference(metric);
      return difference && (difference->direction == Direction::kLess || difference->direction == Direction::kMore);
    };
    if (std::ranges::none_of(arms, differs)) continue;
    for (const Arm* arm : arms) {
      for (const Arm* other : arms) {
        if (arm == other || !arm->difference(metric) || !other->difference(metric)) continue;
        const Difference difference = difference_of(metric, arm->values(metric), other->values(metric), confidence);
        if (difference.direction == Direction::kLess) found.push_back({arm, other, metric, difference.ratio});
      }
    }
  }
  std::ranges::stable_sort(found, {}, [](const Advantage& advantage) { return advantage.ratio.high; });
  return found;
}

// Each advantage in turn, from the largest, rules out its worse arm, unless the better one is already out.
std::vector<const Arm*> unbeaten(std::vector<const Arm*> arms, const std::vector<Advantage>& advantages) {
  for (const Advantage& advantage : advantages) {
    if (contains(arms, advantage.better)) std::erase(arms, advantage.worse);
  }
  return arms;
}

// For a choice among arms that no interval tells apart.
double product_of_ratios(const Arm& arm) {
  double product = 1;
  for (const std::optional<Difference>& difference : arm.differences)
    product *= difference ? difference->ratio.value : 1;
  return product;
}

// The likeliest one, if the measurements show any.
std::string cause_of(const Advantage& advantage) {
  const auto& [better, worse, metric, ratio] = advantage;
  if (metric == Metric::kIdleRss) return "";
  const double gap = worse->typical(metric) - better->typical(metric);
  const bool is_total = metric == Metric::kTime;
  const auto cost = is_total ? &PhaseCost::allocator_seconds : &PhaseCost::longest_call_seconds;
  const double own = better->total_cost().*cost;
  const double other = worse->total_cost().*cost;
  if (own > 0 && other > 2 * own && other - own > gap / 2) {
    return fmt::format(", with {} {} against {}", format_seconds(own),
                       is_total ? "in the allocator" : "for the allocator's longest call", format_seconds(other));
  }
  for (const auto& [key, noun] :
       {std::pair("page_faults", "page faults"), std::pair("upstream_calls", "calls upstream")}) {
    const Index fewer = better->count(key);
    if (worse->count(key) > fewer + fewer / 2 + 1000)
      return fmt::format(", with {} {} against {}", fewer, noun, worse->count(key));
  }
  return "";
}

// Of the better arm.
std::string describe(const Advantage& advantage) {
  const auto& [better, worse, metric, ratio] = advantage;
  return fmt::format("{} is {:.1f}% lower than that of {} ({} against {}){}", name_of(metric), 100 * (1 - ratio.value),
                     worse->label, format_value(metric, better->typical(metric)),
                     format_value(metric, worse->typical(metric)), cause_of(advantage));
}

// A tie whose interval spans those of all the arms.
Difference widest_tie(const Comparison& comparison, Metric metric) {
  Estimate widest = {1, 1, 1};
  for (const Arm& arm : comparison.arms) {
    if (const std::optional<Difference>& one = arm.difference(metric))
      widest = {1, std::min(widest.low, one->ratio.low), std::max(widest.high, one->ratio.high)};
  }
  return {widest, Direction::kTie};
}

std::string describe_tie(const Comparison& comparison) {
  if (comparison.rounds == 1)
    return fmt::format("Inconclusive: one round gives no intervals; run at least {}.", kMinRoundsToRecommend);
  const std::string& baseline = comparison.baseline()->label;
  const Difference time = widest_tie(comparison, Metric::kTime);
  if (!time.is_conclusive()) {
    return fmt::format(
        "Inconclusive: there is no measurable difference, but an arm may take from {:.3f} to {:.3f} times as long as "
        "{}; give it more rounds, on an idle machine.",
        time.ratio.low, time.ratio.high, baseline);
  }
  std::string text = fmt::format("There is no measurable difference: no arm saves more than {:.1f}% of the time of {}.",
                                 100 * (1 - time.ratio.low), baseline);
  for (const Metric metric : kMetrics) {
    if (const Difference tie = widest_tie(comparison, metric); !tie.is_conclusive()) {
      text += fmt::format(" The {} is inconclusive: a ratio may be from {:.3f} to {:.3f}.", name_of(metric),
                          tie.ratio.low, tie.ratio.high);
    }
  }
  return text;
}

void choose(const Comparison& comparison, const std::vector<Advantage>& advantages, Recommendation& result) {
  std::vector<const Arm*> equals = unbeaten(comparison.survivors(), advantages);
  // Some advantage is an unbeaten arm's, since the arm that ruled out the last loser is still in.
  const Advantage& reason = *std::ranges::min_element(advantages, {}, [&](const Advantage& one) {
    return contains(equals, one.better) ? product_of_ratios(*one.better) : HUGE_VAL;
  });
  const Arm& winner = *reason.better;
  std::erase(equals, &winner);
  const std::string names =
      winner.label + (equals.empty() ? "" : fmt::format(" (or {})", list_names(equals, &Arm::label)));
  if (comparison.rounds < kMinRoundsToRecommend) {
    result.conclusion =
        fmt::format("{} are too few for a recommendation; run at least {}. So far {} leads: its {}.",
                    count_of(comparison.rounds, "round"), kMinRoundsToRecommend, winner.label, describe(reason));
    return;
  }
  result.winner = &winner;
  result.conclusion = fmt::format("Use {}: its {}.", names, describe(reason));
  for (const Metric metric : kMetrics) {
    const auto largest = [&](const Arm* Advantage::*side) {
      return std::ranges::find_if(advantages,
                                  [&](const Advantage& one) { return one.metric == metric && one.*side == &winner; });
    };
    if (const auto cost = largest(&Advantage::worse); cost != advantages.end()) {
      result.conclusion += fmt::format(" But its {} is {:.1f}% higher than that of {}.", name_of(metric),
                                       100 * (1 / cost->ratio.value - 1), cost->better->label);
    } else if (const auto gain = largest(&Advantage::better); gain != advantages.end() && metric != reason.metric) {
      result.notes.push_back(fmt::format("Its {}.", describe(*gain)));
    }
  }
}

void note_outputs(const Comparison& comparison, Recommendation& result) {
  for (const Arm* arm : comparison.survivors()) {
    const std::optional<std::string> setting = comparison.why_output_may_differ(*arm);
    if (!setting) continue;
    const std::optional<bool> is_same = comparison.has_same_output(*arm);
    const std::string start =
        fmt::format("{} has another {} than {}", arm->label, *setting, comparison.baseline()->label);
    if (is_same == false) {
      result.notes.push_back(start + ", and its outputs differ; tarn score measures by how much.");
    } else {
      result.notes.push_back(start + ", so its outputs may differ" + (is_same ? ", though here they did not." : "."));
    }
  }
}

}  // namespace

Recommendation recommend(const Comparison& comparison) {
  Recommendation result;
  if (const Arm* faulty = comparison.faulty_arm()) {
    result.conclusion = fmt::format(
        "Do not use {}: its outputs differ where they must not, so memory is being corrupted.", faulty->label);
  } else if (comparison.arms.size() == 1) {
    result.conclusion = "There is only one arm, so there is nothing to compare it with.";
  } else if (comparison.survivors().size() == 1) {
    result.conclusion =
        fmt::format("Only {} ran to the end, so there is nothing to compare it with.", comparison.baseline()->label);
  } else if (const std::vector<Advantage> advantages = advantages_in(comparison); advantages.empty()) {
    result.conclusion = describe_tie(comparison);
  } else {
    choose(comparison, advantages, result);
  }
  if (!comparison.lower_bound) note_outputs(comparison, result);  // a replay has none that people would read
  return result;
}

}  // namespace tarn::ab

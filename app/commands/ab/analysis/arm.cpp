#include "app/commands/ab/analysis/arm.h"

#include <algorithm>

namespace tarn::ab {
namespace {

// A coarse clock may measure nothing, which has no logarithm.
constexpr double kMinSeconds = 1e-9;

// The tokens of one process are not independent of each other, so the round is the unit of every interval.
std::vector<double> percentile_of_each(const std::vector<Sample>& samples, Latencies latencies, double percent) {
  std::vector<double> values;
  for (const Sample& sample : samples) {
    if ((sample.*latencies).empty()) return {};
    values.push_back(std::max(percentile(sample.*latencies, percent), kMinSeconds));
  }
  return values;
}

std::optional<Latency> latency_of(const std::vector<Sample>& samples, Latencies latencies) {
  if (percentile_of_each(samples, latencies, 0).empty()) return {};
  const auto at = [&](double percent) {
    return trimmed_geometric_mean(percentile_of_each(samples, latencies, percent), kConfidence);
  };
  return Latency{at(50), at(90), at(99), at(100)};
}

}  // namespace

std::vector<double> Arm::values(Metric metric) const {
  if (metric == Metric::kTokenP99) return percentile_of_each(samples, &Sample::token_seconds, 99);
  if (metric == Metric::kFirstTokenP99) return percentile_of_each(samples, &Sample::first_token_seconds, 99);
  std::vector<double> values;
  for (const Sample& sample : samples) {
    if (metric == Metric::kTime) {
      values.push_back(std::max(sample.seconds, kMinSeconds));
    } else if (sample.idle && sample.idle->rss_bytes > 0) {
      values.push_back(static_cast<double>(sample.idle->rss_bytes));
    } else {
      return {};
    }
  }
  return values;
}

double Arm::typical(Metric metric) const {
  const bool is_percentile = metric == Metric::kTokenP99 || metric == Metric::kFirstTokenP99;
  return is_percentile ? trimmed_geometric_mean(values(metric), kConfidence).value : median(values(metric));
}

std::optional<Latency> Arm::first_token_latency() const { return latency_of(samples, &Sample::first_token_seconds); }

std::optional<Latency> Arm::token_latency() const { return latency_of(samples, &Sample::token_seconds); }

std::optional<Footprint> Arm::footprint(std::optional<Footprint> Sample::*moment) const {
  std::vector<double> rss;
  std::vector<double> live;
  std::vector<double> held;
  for (const Sample& sample : samples) {
    const std::optional<Footprint>& one = sample.*moment;
    if (!one) continue;
    rss.push_back(static_cast<double>(one->rss_bytes));
    live.push_back(static_cast<double>(one->live_bytes));
    if (one->held_bytes) held.push_back(static_cast<double>(*one->held_bytes));
  }
  if (rss.empty()) return {};
  Footprint typical = {static_cast<Index>(median(rss)), static_cast<Index>(median(live))};
  if (!held.empty()) typical.held_bytes = static_cast<Index>(median(held));
  return typical;
}

const OrderedJson& Arm::typical_counts() const {
  std::vector<const OrderedJson*> order;
  order.reserve(samples.size());
  for (const Sample& sample : samples) order.push_back(&sample.counts);
  std::ranges::sort(order, {}, [](const OrderedJson* counts) { return (*counts)["page_faults"].get<Index>(); });
  return *order[order.size() / 2];
}

std::optional<Index> Arm::reserved_bytes() const {
  const Index reserved = count("peak_reserved_bytes");
  const bool passes_all_on = reserved == count("peak_bytes") && count("upstream_calls") == count("calls");
  const bool has_own_source = reserved < count("peak_bytes");
  return passes_all_on || has_own_source ? std::nullopt : std::optional(reserved);
}

PhaseCost Arm::total_cost() const {
  PhaseCost total;
  for (const PhaseCost& phase : profile.phases) {
    total.calls += phase.calls;
    total.allocator_seconds += phase.allocator_seconds;
    total.longest_call_seconds = std::max(total.longest_call_seconds, phase.longest_call_seconds);
    total.page_faults += phase.page_faults;
  }
  return total;
}

}  // namespace tarn::ab

#include "app/commands/ab/report/tables.h"

#include <spdlog/fmt/fmt.h>

#include "core/units.h"

namespace tarn::ab {
namespace {

const std::string kUnknown = "n/a";

std::string bytes_cell(std::optional<Index> bytes) { return bytes ? format_bytes(*bytes) : kUnknown; }

std::string factor_cell(std::optional<double> factor) { return factor ? fmt::format("{:.2f}", *factor) : kUnknown; }

// The interval is even on a logarithmic scale, so this is its wider side.
std::string percentile_cell(const Estimate& estimate) {
  const double margin = 100 * (estimate.high / estimate.value - 1);
  return format_seconds(estimate.value) + (margin < 100 ? fmt::format(" ±{:.0f}%", margin) : " ±?");
}

// Ratio, interval and verdict.
void add_difference(Cells& row, const Arm& arm, Metric metric) {
  const std::optional<Difference>& difference = arm.difference(metric);
  if (!difference) return row.resize(row.size() + 3, kUnknown);
  const auto& [value, low, high] = difference->ratio;
  const bool is_baseline = difference->direction == Difference::Direction::kBaseline;
  row.push_back(fmt::format("{:.3f}", value));
  const std::string interval = arm.samples.size() > 1 ? fmt::format("{:.3f}-{:.3f}", low, high) : kUnknown;
  row.push_back(is_baseline ? "" : interval);
  row.emplace_back(displayed_verdict(metric, *difference));
}

Table time_table(const Comparison& comparison) {
  Table table = {"Time",
                 {"arm", "time", "ratio", "interval", "verdict", "upstream", "faults"},
                 "ratio: against the baseline, with 95% for all intervals together; upstream: calls to the system"};
  for (const Arm& arm : comparison.arms) {
    Cells& row = table.add_row(&arm, {arm.failed() ? arm.failure : format_seconds(arm.typical(Metric::kTime))});
    if (arm.failed()) continue;
    add_difference(row, arm, Metric::kTime);
    row.push_back(std::to_string(arm.count("upstream_calls")));
    row.push_back(std::to_string(arm.count("page_faults")));
  }
  return table;
}

Table latency_table(const Comparison& comparison, Metric metric) {
  const bool is_first = metric == Metric::kFirstTokenP99;
  Table table = {is_first ? "Time to the first token" : "Time between tokens",
                 {"arm", "p50", "p90", "p99", "max", "p99 ratio", "interval", "verdict"},
                 "percentiles of a typical round, with 95% intervals"};
  for (const Arm* arm : comparison.survivors()) {
    Cells& row = table.add_row(arm);
    if (const std::optional<Latency> latency = is_first ? arm->first_token_latency() : arm->token_latency()) {
      for (const Estimate& one : {latency->p50, latency->p90, latency->p99, latency->max})
        row.push_back(percentile_cell(one));
    }
    row.resize(4, kUnknown);
    add_difference(row, *arm, metric);
  }
  return table;
}

Table rss_table(const Comparison& comparison) {
  Table table = {"RSS",
                 {"arm", "peak", "idle", "trimmed", "idle ratio", "interval", "verdict"},
                 "of the whole process; idle: when the work has run out; trimmed: once the allocator is then trimmed"};
  for (const Arm* arm : comparison.survivors()) {
    const std::optional<Footprint> peak = arm->footprint(&Sample::peak);
    Cells& row = table.add_row(arm, {format_bytes(peak ? peak->rss_bytes : arm->count("peak_rss_bytes"))});
    for (const auto moment : {&Sample::idle, &Sample::trimmed}) {
      const std::optional<Footprint> footprint = arm->footprint(moment);
      row.push_back(footprint ? format_bytes(footprint->rss_bytes) : kUnknown);
    }
    add_difference(row, *arm, Metric::kIdleRss);
  }
  return table;
}

Table fragmentation_table(const Comparison& comparison) {
  Table table = {"Fragmentation",
                 {"arm", "peak", "idle", "trimmed", "peak live", "idle live", "peak reserved"},
                 "the RSS that is held for temporaries and the KV cache, over their live bytes"};
  if (comparison.lower_bound) table.headings.emplace_back("reserved/bound");
  for (const Arm* arm : comparison.survivors()) {
    Cells& row = table.add_row(arm);
    for (const auto moment : {&Sample::peak, &Sample::idle, &Sample::trimmed})
      row.push_back(factor_cell(arm->footprint(moment).value_or(Footprint()).fragmentation()));
    const std::optional<Footprint> idle = arm->footprint(&Sample::idle);
    row.push_back(format_bytes(arm->count("peak_bytes")));
    row.push_back(idle ? format_bytes(idle->live_bytes) : kUnknown);
    row.push_back(bytes_cell(arm->reserved_bytes()));
    if (comparison.lower_bound) row.push_back(factor_cell(comparison.reserved_over_bound(*arm)));
  }
  return table;
}

Table phase_table(const Comparison& comparison) {
  Table table = {"In the allocator",
                 {"arm", "phase", "calls", "time", "longest call", "faults"},
                 "of one untimed run; calls include releases and trims; faults are all the process's in that phase"};
  for (const Arm* arm : comparison.survivors()) {
    for (const PhaseCost& cost : arm->profile.phases) {
      table.add_row(&cost == arm->profile.phases.data() ? arm : nullptr,
                    {cost.phase, std::to_string(cost.calls), format_seconds(cost.allocator_seconds),
                     format_seconds(cost.longest_call_seconds), std::to_string(cost.page_faults)});
    }
  }
  return table;
}

}  // namespace

std::vector<Table> tables_of(const Comparison& comparison) {
  std::vector<Table> tables = {time_table(comparison)};
  for (const Metric metric : {Metric::kTokenP99, Metric::kFirstTokenP99}) {
    const auto has_values = [&](const Arm* arm) { return !arm->values(metric).empty(); };
    if (std::ranges::any_of(comparison.survivors(), has_values)) tables.push_back(latency_table(comparison, metric));
  }
  tables.push_back(rss_table(comparison));
  tables.push_back(fragmentation_table(comparison));
  if (Table phases = phase_table(comparison); !phases.rows.empty()) tables.push_back(std::move(phases));
  return tables;
}

}  // namespace tarn::ab

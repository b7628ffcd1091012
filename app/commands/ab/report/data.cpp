#include "app/commands/ab/report/data.h"

#include <spdlog/fmt/fmt.h>

#include "app/commands/ab/analysis/recommendation.h"
#include "app/table/csv_writer.h"
#include "core/utf8.h"

namespace tarn::ab {
namespace {

constexpr std::array kCounts = {"calls",          "upstream_calls", "peak_bytes", "peak_reserved_bytes",
                                "peak_rss_bytes", "page_faults"};

constexpr auto kMoments = std::to_array<std::pair<const char*, std::optional<Footprint> Sample::*>>(
    {{"peak", &Sample::peak}, {"idle", &Sample::idle}, {"trimmed", &Sample::trimmed}});

template <class T>
OrderedJson or_null(const std::optional<T>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

OrderedJson difference_json(const Arm& arm, Metric metric) {
  const std::optional<Difference>& difference = arm.difference(metric);
  if (!difference) return nullptr;
  const Estimate& ratio = difference->ratio;
  return {{"ratio", ratio.value},
          {"ratio_interval", {ratio.low, ratio.high}},
          {"verdict", verdict_of(metric, *difference)},
          {"conclusive", difference->is_conclusive()}};
}

void add_latency(OrderedJson& json, const std::string& key, const std::optional<Latency>& latency) {
  OrderedJson values;
  OrderedJson intervals;
  if (latency) {
    for (const auto& [name, estimate] : {std::pair("p50", latency->p50), std::pair("p90", latency->p90),
                                         std::pair("p99", latency->p99), std::pair("max", latency->max)}) {
      values[name] = estimate.value;
      intervals[name] = {estimate.low, estimate.high};
    }
  }
  json[key] = values;
  json[key + "_intervals"] = intervals;
}

void add_memory(OrderedJson& json, const Arm& arm) {
  for (const auto& [name, moment] : kMoments) {
    const std::optional<Footprint> footprint = arm.footprint(moment);
    if (moment != &Sample::peak)  // the counts have that one
      json[fmt::format("{}_rss_bytes", name)] = footprint ? OrderedJson(footprint->rss_bytes) : OrderedJson();
    json["live_bytes"][name] = footprint ? OrderedJson(footprint->live_bytes) : OrderedJson();
    json["held_bytes"][name] = footprint ? or_null(footprint->held_bytes) : OrderedJson();
    json["fragmentation"][name] = footprint ? or_null(footprint->fragmentation()) : OrderedJson();
  }
}

void add_profile(OrderedJson& json, const Arm& arm) {
  const auto cost_json = [](const PhaseCost& cost) -> OrderedJson {
    return {{"calls", cost.calls},
            {"allocator_s", cost.allocator_seconds},
            {"longest_call_s", cost.longest_call_seconds},
            {"page_faults", cost.page_faults}};
  };
  const bool has_profile = !arm.profile.phases.empty();
  json["allocator_s"] = has_profile ? OrderedJson(arm.total_cost().allocator_seconds) : OrderedJson();
  json["longest_call_s"] = has_profile ? OrderedJson(arm.total_cost().longest_call_seconds) : OrderedJson();
  for (const char* key : {"phases", "rss_timeline", "live_timeline"}) json[key] = nullptr;
  for (const PhaseCost& cost : arm.profile.phases) json["phases"][cost.phase] = cost_json(cost);
  for (const auto& [seconds, memory] : arm.profile.timeline) {
    json["rss_timeline"].push_back(OrderedJson::array({seconds, memory.rss_bytes}));
    json["live_timeline"].push_back(OrderedJson::array({seconds, memory.live_bytes}));
  }
}

OrderedJson samples_json(const Arm& arm) {
  OrderedJson samples = OrderedJson::array();
  for (const Sample& sample : arm.samples) {
    samples.push_back({{"idle_rss_bytes", sample.idle ? OrderedJson(sample.idle->rss_bytes) : OrderedJson()},
                       {"first_token_s", sample.first_token_seconds},
                       {"token_s", sample.token_seconds}});
  }
  return samples;
}

// A failed arm keeps only the times of the rounds that it finished.
OrderedJson arm_json(const Comparison& comparison, const Arm& arm) {
  OrderedJson json = {{"name", arm.name}, {"allocator", arm.allocator}, {"seconds", arm.values(Metric::kTime)}};
  const Arm nothing = {};
  const Arm& measured = arm.failed() ? nothing : arm;
  if (arm.failed()) {
    json.update({{"ratio", nullptr}, {"ratio_interval", nullptr}, {"verdict", "failed"}, {"conclusive", false}});
    for (const char* key : kCounts) json[key] = nullptr;
    json["error"] = arm.failure;
  } else {
    json.update(difference_json(arm, Metric::kTime));
    json["same_outputs"] = !arm.is_faulty;
    json.update(arm.typical_counts());
    if (comparison.lower_bound) json["reserved_over_bound"] = or_null(comparison.reserved_over_bound(arm));
  }
  json["same_output"] = or_null(comparison.has_same_output(arm));
  json["output_may_differ"] = comparison.why_output_may_differ(arm).has_value();
  json["comparisons"] = {{"token_p99", difference_json(arm, Metric::kTokenP99)},
                         {"first_token_p99", difference_json(arm, Metric::kFirstTokenP99)},
                         {"idle_rss", difference_json(arm, Metric::kIdleRss)}};
  add_latency(json, "first_token_s", measured.first_token_latency());
  add_latency(json, "token_s", measured.token_latency());
  add_memory(json, measured);
  add_profile(json, measured);
  json["samples"] = samples_json(measured);
  return json;
}

// Each column of the CSV, and where an arm's JSON has it. New ones go last, for programs that count them.
constexpr auto kColumns = std::to_array<std::pair<const char*, const char*>>({
    {"allocator", "/allocator"},
    {"workload", "/workload"},
    {"rounds", "/rounds"},
    {"verdict", "/verdict"},
    {"median_seconds", "/median_seconds"},
    {"ratio", "/ratio"},
    {"ratio_low", "/ratio_interval/0"},
    {"ratio_high", "/ratio_interval/1"},
    {"same_outputs", "/same_outputs"},
    {"calls", "/calls"},
    {"upstream_calls", "/upstream_calls"},
    {"peak_bytes", "/peak_bytes"},
    {"peak_reserved_bytes", "/peak_reserved_bytes"},
    {"peak_rss_bytes", "/peak_rss_bytes"},
    {"page_faults", "/page_faults"},
    {"error", "/error"},
    {"name", "/name"},
    {"conclusive", "/conclusive"},
    {"same_output", "/same_output"},
    {"first_token_p50_s", "/first_token_s/p50"},
    {"first_token_p99_s", "/first_token_s/p99"},
    {"token_p50_s", "/token_s/p50"},
    {"token_p90_s", "/token_s/p90"},
    {"token_p99_s", "/token_s/p99"},
    {"token_max_s", "/token_s/max"},
    {"token_p99_verdict", "/comparisons/token_p99/verdict"},
    {"idle_rss_bytes", "/idle_rss_bytes"},
    {"idle_rss_verdict", "/comparisons/idle_rss/verdict"},
    {"trimmed_rss_bytes", "/trimmed_rss_bytes"},
    {"peak_fragmentation", "/fragmentation/peak"},
    {"idle_fragmentation", "/fragmentation/idle"},
    {"allocator_s", "/allocator_s"},
    {"longest_call_s", "/longest_call_s"},
});

std::string cell_at(const OrderedJson& json, const char* path) {
  const OrderedJson::json_pointer pointer(path);
  if (!json.contains(pointer) || json[pointer].is_null()) return "";
  const OrderedJson& value = json[pointer];
  return value.is_string() ? table::inert_cell(escape_controls(value.get<std::string>()), ',') : value.dump();
}

}  // namespace

OrderedJson as_json(const Comparison& comparison) {
  const Recommendation recommendation = recommend(comparison);
  const Setup& setup = comparison.setup;
  OrderedJson document = {{"workload", comparison.workload},
                          {"rounds", comparison.rounds},
                          {"outputs_identical", comparison.outputs_identical()},
                          {"conclusion", recommendation.conclusion},
                          {"notes", recommendation.notes},
                          {"winner", nullptr},
                          {"confidence", comparison.confidence()},
                          {"version", setup.version},
                          {"machine", setup.machine}};
  if (recommendation.winner != nullptr) document["winner"] = recommendation.winner->name;
  if (comparison.lower_bound) document["lower_bound_bytes"] = *comparison.lower_bound;
  if (comparison.why_no_cuda_pool) document["left_out"]["cuda-pool"] = *comparison.why_no_cuda_pool;
  for (const Arm& arm : comparison.arms) document["arms"].push_back(arm_json(comparison, arm));
  return document;
}

std::string as_csv(const Comparison& comparison) {
  std::vector<std::string> cells(kColumns.size());
  std::ranges::transform(kColumns, cells.begin(), [](const auto& column) { return column.first; });
  std::string csv = table::csv_line(cells, ',');
  for (const Arm& arm : comparison.arms) {
    OrderedJson json = arm_json(comparison, arm);
    json.update({{"workload", comparison.workload}, {"rounds", arm.samples.size()}});
    if (!arm.failed()) json["median_seconds"] = arm.typical(Metric::kTime);
    std::ranges::transform(kColumns, cells.begin(), [&](const auto& column) { return cell_at(json, column.second); });
    csv += table::csv_line(cells, ',');
  }
  return csv;
}

}  // namespace tarn::ab

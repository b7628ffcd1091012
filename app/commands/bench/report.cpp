#include "app/commands/bench/report.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "app/cli/parsers.h"
#include "app/terminal/streams.h"
#include "app/terminal/usage_report.h"
#include "core/units.h"

namespace tarn::bench {
namespace {

// Operations divide their work more finely for more threads, at some cost. So the speed-ups are over a step that is
// divided for one.
OrderedJson model_scaling(TestRunner& runner) {
  const auto clock = [start = Stopwatch()] { return start.seconds(); };
  std::array<cpu::ScalingModel, 3> models = {{{1, clock}, {16, clock}, {64, clock}}};
  runner.record_steps(models);
  const double one_thread = models.front().median_step().seconds_on_one_thread();
  OrderedJson result = {{"one_thread_step_s", one_thread},
                        {"assumed_synchronization_s", cpu::ScalingModel::kSynchronizationSeconds}};
  for (const cpu::ScalingModel& model : std::span(models).subspan(1)) {
    const cpu::ScalingModel::Step step = model.median_step();
    result["predictions"].push_back({{"n_threads", model.threads()},
                                     {"serial_s", step.serial_seconds},
                                     {"serial_share", step.serial_seconds / one_thread},
                                     {"synchronizations", step.synchronizations},
                                     {"step_s", step.predicted_seconds()},
                                     {"speedup", one_thread / step.predicted_seconds()}});
  }
  return result;
}

void write_row(const OrderedJson& result, bool with_heading) {
  constexpr std::string_view kRow = "{:<14}{:>7}{:>10}{:>9}  {:<10}{:<9}{:>18}\n";
  if (with_heading) write_output(fmt::format(kRow, "test", "depth", "parallel", "threads", "isa", "kv", "tokens/s"));
  const auto number = [&](const char* key) { return result[key].get<Index>(); };
  const auto text = [&](const char* key) { return result[key].get<std::string>(); };
  const std::string name =
      number("n_gen") == 0 ? fmt::format("prefill {}", number("n_prompt")) : fmt::format("decode {}", number("n_gen"));
  const std::string speed =
      fmt::format("{:.2f} ± {:.2f}", result["avg_ts"].get<double>(), result["stddev_ts"].get<double>());
  write_output(fmt::format(kRow, name, number("n_depth"), number("n_parallel"), number("n_threads"), text("isa"),
                           text("type_k") + "/" + text("type_v"), speed));
}

void write_profile(const OrderedJson& profile) {
  std::multimap<double, std::string, std::greater<>> longest_first;
  double total = 0;
  for (const auto& [operation, seconds] : profile.items()) total += longest_first.emplace(seconds, operation)->first;
  for (const auto& [seconds, operation] : longest_first)
    write_output(fmt::format("  {:<20}{:>10.2f} ms{:>7.1f}%\n", operation, 1000 * seconds, 100 * seconds / total));
}

void write_scaling(const OrderedJson& scaling) {
  write_output(fmt::format("  A step takes {:.2f} ms on one thread. On more, by a model and not a measurement:\n",
                           1000 * scaling["one_thread_step_s"].get<double>()));
  for (const OrderedJson& row : scaling["predictions"]) {
    write_output(fmt::format("  {} threads: {:.3f} ms serial ({:.2f}%), {} synchronizations, a speed-up of {:.1f}\n",
                             row["n_threads"].get<int>(), 1000 * row["serial_s"].get<double>(),
                             100 * row["serial_share"].get<double>(), row["synchronizations"].get<Index>(),
                             row["speedup"].get<double>()));
  }
}

}  // namespace

OrderedJson measure(const ModelRunner& runner, const EngineOptions& limits, const Test& test, bool profiles) {
  TestRunner test_runner(runner, limits, test);
  Profiler profiler;
  std::vector<double> samples(test.repeats);
  for (double& sample : samples) sample = test_runner.tokens_per_second(profiles ? &profiler : nullptr);

  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / test.repeats;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  OrderedJson result = {{"n_prompt", test.prompt},
                        {"n_gen", test.generation},
                        {"n_depth", test.depth},
                        {"n_parallel", test.parallel},
                        {"shared_prefix", test.shares_prefix},
                        {"n_ubatch", limits.max_num_batched_tokens},
                        {"type_k", cli::kv_type_name(limits.key_type)},
                        {"type_v", cli::kv_type_name(limits.value_type)},
                        {"isa", runner.kernels().isa},
                        {"allocator", runner.memory().allocator_name()},
                        {"avg_ts", mean},
                        {"stddev_ts", std::sqrt(squares / std::max(test.repeats - 1, 1))},
                        {"samples_ts", samples}};
  result.update(device_json(runner));
  for (const auto& [operation, seconds] : profiler.seconds())
    result["profile_s"][std::string(operation)] = seconds / test.repeats;
  if (profiles) result["scaling_model"] = model_scaling(test_runner);
  return result;
}

void write_result(const OrderedJson& result, bool with_heading) {
  write_row(result, with_heading);
  if (!result.contains("profile_s")) return;
  write_profile(result["profile_s"]);
  write_scaling(result["scaling_model"]);
}

}  // namespace tarn::bench

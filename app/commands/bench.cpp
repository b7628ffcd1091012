#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "app/loaded_model.h"
#include "app/loading.h"
#include "app/terminal/streams.h"
#include "app/terminal/usage_report.h"
#include "core/error.h"
#include "core/units.h"

namespace tarn {
namespace {

// Either a prefill or a decode, of each of `parallel` sequences that hold `depth` tokens already.
struct Test {
  Index prompt;
  Index generation;
  Index depth;
  Index parallel;
  int repeats;

  // A decode starts from one token. Both end with a token that is chosen but not computed.
  Index given_tokens() const { return depth + std::max<Index>(prompt, 1); }
  Index new_tokens() const { return std::max<Index>(generation, 1); }
};

std::vector<Test> list_tests(const Options& options) {
  std::vector<Test> tests;
  for (const Index parallel : options.engine.parallel) {
    for (const Index depth : options.bench.depths) {
      for (const int repeats : options.bench.repeats) {
        for (const Index prompt : options.bench.prompts) tests.push_back({prompt, 0, depth, parallel, repeats});
        for (const Index generation : options.bench.generations)
          tests.push_back({0, generation, depth, parallel, repeats});
      }
    }
  }
  std::erase_if(tests, [](const Test& test) { return test.prompt + test.generation == 0; });
  if (tests.empty()) throw UsageError("-p 0 and -n 0 leave nothing to measure", "raise one of them");
  return tests;
}

// With room for the largest test.
Job job_of(const std::vector<Test>& tests, EngineOptions limits) {
  Index longest = 0;
  for (const Test& test : tests) {
    longest = std::max(longest, test.depth + test.prompt + test.generation);
    limits.max_num_seqs = std::max(limits.max_num_seqs, test.parallel);
  }
  if (longest > limits.context)
    throw Error(fmt::format("a test of {} tokens does not fit the context of {}", longest, limits.context), "raise -c");
  limits.context = longest;
  return {limits, longest};
}

// The profiler, if there is one, covers the same stretch as the clock.
double tokens_a_second(Engine& engine, const ModelRunner& model, const Test& test, Profiler* profiler = nullptr) {
  std::minstd_rand random;
  for (Index i = 0; i < test.parallel; ++i) {
    std::vector<Token> prompt(test.given_tokens());
    for (Token& token : prompt) token = static_cast<Token>(random() % model.config().vocab_size);
    engine.submit({.prompt = std::move(prompt), .max_new_tokens = test.new_tokens(), .sampling = {.temperature = 0}});
  }
  engine.finish([](const TokenEvent& /*event*/) {}, test.depth);
  if (profiler != nullptr) profiler->resume();
  model.memory().set_profiler(profiler);
  const Stopwatch clock;
  double seconds = 0;
  engine.finish([&](const TokenEvent& /*event*/) { seconds = clock.seconds(); });
  model.memory().set_profiler(nullptr);
  return static_cast<double>((test.prompt + test.generation) * test.parallel) / seconds;
}

JsonOutput measure(const ModelRunner& model, EngineOptions limits, const Test& test, bool profiles) {
  limits.max_num_seqs = test.parallel;
  ++limits.context;  // for the token that is not computed
  Engine engine(model, limits);
  const Test warm_up = {test.prompt, std::min<Index>(test.generation, 1), 0, test.parallel, 1};
  // A GPU captures its graphs the second time round.
  for (int pass = model.memory().device().is_host() ? 1 : 2; pass > 0; --pass) tokens_a_second(engine, model, warm_up);
  Profiler profiler;
  std::vector<double> samples(test.repeats);
  for (double& sample : samples) sample = tokens_a_second(engine, model, test, profiles ? &profiler : nullptr);

  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / test.repeats;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  JsonOutput result = {{"n_prompt", test.prompt},
                       {"n_gen", test.generation},
                       {"n_depth", test.depth},
                       {"n_parallel", test.parallel},
                       {"n_ubatch", limits.max_num_batched_tokens},
                       {"type_k", kv_type_name(limits.key_type)},
                       {"type_v", kv_type_name(limits.value_type)},
                       {"isa", model.kernels().isa},
                       {"allocator", model.memory().allocator_name()},
                       {"avg_ts", mean},
                       {"stddev_ts", std::sqrt(squares / std::max(test.repeats - 1, 1))},
                       {"samples_ts", samples}};
  result.update(device_json(model));
  for (const auto& [operation, seconds] : profiler.seconds())
    result["profile_s"][std::string(operation)] = seconds / test.repeats;
  return result;
}

void write_row(const JsonOutput& result, bool with_heading) {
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

void write_profile(const JsonOutput& profile) {
  std::multimap<double, std::string, std::greater<>> longest_first;
  double total = 0;
  for (const auto& [operation, seconds] : profile.items()) total += longest_first.emplace(seconds, operation)->first;
  for (const auto& [seconds, operation] : longest_first)
    write_output(fmt::format("  {:<20}{:>10.2f} ms{:>7.1f}%\n", operation, 1000 * seconds, 100 * seconds / total));
}

// Each combination of the lists that need an engine of their own.
std::vector<EngineFlags> list_engines(const EngineFlags& flags) {
  std::vector<EngineFlags> engines;
  for (const cpu::Kernels* kernels : flags.kernels) {
    for (const int threads : flags.threads) {
      for (const DType kv_type : flags.kv_types) {
        EngineFlags& one = engines.emplace_back(flags);
        one.kernels = {kernels};
        one.threads = {threads};
        one.kv_types = {kv_type};
      }
    }
  }
  return engines;
}

}  // namespace

void bench_command(const Options& options) {
  if (options.bench.profile && options.engine.device.gpu)
    throw UsageError("--profile times the CPU, which only queues a GPU's work", "use NVIDIA's Nsight Systems");
  const std::vector<Test> tests = list_tests(options);
  const Checkpoint checkpoint = load_checkpoint(locate_model(options.model, Need::kWholeModel), options.engine);
  JsonOutput results = JsonOutput::array();
  for (const EngineFlags& flags : list_engines(options.engine)) {
    const LoadedModel loaded(flags, checkpoint, job_of(tests, engine_options(flags, checkpoint.config)));
    for (const Test& test : tests) {
      results.push_back(measure(loaded.model(), loaded.engine_options(), test, options.bench.profile));
      results.back()["n_threads"] = flags.threads.front();
      if (options.json) continue;
      write_row(results.back(), results.size() == 1);
      if (options.bench.profile) write_profile(results.back()["profile_s"]);
    }
  }
  if (options.json) write_json(results);
}

}  // namespace tarn

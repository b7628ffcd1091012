#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "app/cli/engine_command.h"
#include "app/commands/commands.h"
#include "app/terminal/usage_report.h"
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

// With room for the largest test.
LoadOptions sized_for(const std::vector<Test>& tests, LoadOptions load) {
  EngineOptions& limits = load.engine;
  Index longest = 0;
  for (const Test& test : tests) {
    longest = std::max(longest, test.depth + test.prompt + test.generation);
    limits.max_num_seqs = std::max(limits.max_num_seqs, test.parallel);
  }
  if (longest > limits.context)
    throw Error(fmt::format("a test of {} tokens does not fit the context of {}", longest, limits.context), "raise -c");
  limits.context = longest;
  load.min_context = longest;
  return load;
}

// The profiler, if there is one, covers the same stretch as the clock.
double tokens_per_second(Engine& engine, const ModelRunner& runner, const Test& test, Profiler* profiler = nullptr) {
  std::minstd_rand random;
  for (Index i = 0; i < test.parallel; ++i) {
    std::vector<Token> prompt(test.given_tokens());
    for (Token& token : prompt) token = static_cast<Token>(random() % runner.config().vocab_size);
    engine.submit({.prompt = std::move(prompt), .max_new_tokens = test.new_tokens(), .sampling = {.temperature = 0}});
  }
  engine.finish([](const TokenEvent& /*event*/) {}, test.depth);
  if (profiler != nullptr) profiler->resume();
  runner.memory().set_profiler(profiler);
  const Stopwatch clock;
  double seconds = 0;
  engine.finish([&](const TokenEvent& /*event*/) { seconds = clock.seconds(); });
  runner.memory().set_profiler(nullptr);
  return static_cast<double>((test.prompt + test.generation) * test.parallel) / seconds;
}

OrderedJson measure(const ModelRunner& runner, EngineOptions limits, const Test& test, bool profiles) {
  limits.max_num_seqs = test.parallel;
  ++limits.context;  // for the token that is not computed
  Engine engine(runner, limits);
  const Test warm_up = {test.prompt, std::min<Index>(test.generation, 1), 0, test.parallel, 1};
  // A GPU captures its graphs the second time round.
  for (int pass = runner.memory().device().is_host() ? 1 : 2; pass > 0; --pass)
    tokens_per_second(engine, runner, warm_up);
  Profiler profiler;
  std::vector<double> samples(test.repeats);
  for (double& sample : samples) sample = tokens_per_second(engine, runner, test, profiles ? &profiler : nullptr);

  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / test.repeats;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  OrderedJson result = {{"n_prompt", test.prompt},
                        {"n_gen", test.generation},
                        {"n_depth", test.depth},
                        {"n_parallel", test.parallel},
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

template <class T>
std::vector<T> or_else(const std::vector<T>& given, T fallback) {
  return given.empty() ? std::vector<T>{fallback} : given;
}

class BenchCommand final : public cli::EngineCommand {
  Description describe() const override {
    return {"bench",
            "Prefill and decode speed; a comma list is a sweep",
            {"tarn bench -m model.gguf -p 512 -n 128 --kv q8,f16"}};
  }

  void define(const cli::Flags& flags) override {
    common().define(flags);
    const cli::Flags group = flags.under("Tests");
    const auto counts = cli::list_of(cli::number<Index>(0, cli::kMaxTokens));
    group.option("-p,--n-prompt", "N,…", prompts_, counts, "Tokens to prefill; 0 leaves that test out (512)");
    group.option("-n,--n-gen", "N,…", generations_, counts, "Tokens to decode; 0 leaves that test out (128)");
    group.option("-d,--n-depth", "N,…", depths_, counts, "Tokens in the KV cache beforehand (0)");
    group.option("-r,--repetitions", "N,…", repeats_, cli::list_of(cli::number(1, 1000000)),
                 "Samples of each test (5)");
    group.flag("--profile", profiles_, "Show the time in each kind of operation");
    define_engine(flags, &sweep_);
  }

  ExitStatus execute() override {
    cli::EngineFlags& flags = engine_flags();
    if (profiles_ && flags.device->gpu)
      throw UsageError("--profile times the CPU, which only queues a GPU's work", "use NVIDIA's Nsight Systems");
    const std::vector<Test> tests = list_tests();
    const Model model = open();
    // Each combination of these needs the model loaded afresh.
    for (const cpu::Kernels* kernels : or_else(sweep_.kernels, flags.kernels)) {
      for (const int threads : or_else(sweep_.threads, flags.threads)) {
        for (const DType kv : or_else(sweep_.kv_types, flags.kv)) {
          std::tie(flags.kernels, flags.threads, flags.kv) = std::tuple(kernels, threads, kv);
          run_tests(Service(model, sized_for(tests, load_options(model))), tests);
        }
      }
    }
    if (common().json) write_json(results_);
    return kDone;
  }

  std::vector<Test> list_tests() {
    std::vector<Test> tests;
    for (const Index parallel : or_else(sweep_.parallel, engine_flags().parallel)) {
      for (const Index depth : depths_) {
        for (const int repeats : repeats_) {
          for (const Index prompt : prompts_) tests.push_back({prompt, 0, depth, parallel, repeats});
          for (const Index generation : generations_) tests.push_back({0, generation, depth, parallel, repeats});
        }
      }
    }
    std::erase_if(tests, [](const Test& test) { return test.prompt + test.generation == 0; });
    if (tests.empty()) throw UsageError("-p 0 and -n 0 leave nothing to measure", "raise one of them");
    return tests;
  }

  void run_tests(const Service& service, const std::vector<Test>& tests) {
    for (const Test& test : tests) {
      OrderedJson& result = results_.emplace_back(measure(service.runner(), service.engine_options(), test, profiles_));
      result["n_threads"] = engine_flags().threads;
      if (common().json) continue;
      write_row(result, results_.size() == 1);
      if (profiles_) write_profile(result["profile_s"]);
    }
  }

  std::vector<Index> prompts_ = {512};
  std::vector<Index> generations_ = {128};
  std::vector<Index> depths_ = {0};
  std::vector<int> repeats_ = {5};
  bool profiles_ = false;
  cli::Sweep sweep_;
  OrderedJson results_ = OrderedJson::array();
};

}  // namespace

std::unique_ptr<cli::Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace tarn

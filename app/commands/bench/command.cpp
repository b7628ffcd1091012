#include <nlohmann/json.hpp>

#include "app/cli/engine_command.h"
#include "app/cli/generate_flags.h"
#include "app/commands/bench/report.h"
#include "app/commands/commands.h"
#include "app/terminal/streams.h"
#include "models/service/service.h"

namespace tarn {
namespace bench {
namespace {

// With room for the largest test.
LoadOptions sized_for(const std::vector<Test>& tests, LoadOptions load) {
  EngineOptions& limits = load.engine;
  Index longest = 0;
  for (const Test& test : tests) {
    longest = std::max(longest, test.depth + test.prompt + test.generation);
    limits.max_num_seqs = std::max(limits.max_num_seqs, test.parallel);
    limits.prefix_cache = limits.prefix_cache || test.shares_prefix;
  }
  if (longest > limits.context)
    throw Error(fmt::format("a test of {} tokens does not fit the context of {}", longest, limits.context), "raise -c");
  limits.context = longest;
  load.min_context = longest;
  return load;
}

template <class T>
std::vector<T> or_else(const std::vector<T>& given, T fallback) {
  return given.empty() ? std::vector<T>{fallback} : given;
}

class BenchCommand final : public cli::EngineCommand {
  Description describe() const override {
    return {"bench",
            "Prefill and decode speed; a comma list is a sweep",
            {"tarn bench model.gguf -p 512 -n 128 --kv q8,f16"}};
  }

  void define(const cli::Flags& flags) override {
    common().define(flags);
    const cli::Flags group = flags.under("Tests");
    const auto counts = cli::list_of(cli::number<Index>(0, cli::kMaxTokens));
    group.option("-p,--n-prompt", "N,…", prompts_, counts, "Tokens to prefill; 0 leaves that test out (512)");
    group.option("-n,--n-gen", "N,…", generations_, counts, "Tokens to decode; 0 leaves that test out (128)");
    group.option("-d,--n-depth", "N,…", depths_, counts, "Tokens in the KV cache beforehand (0)");
    group.flag("--shared-prefix", shares_prefix_, "Those tokens are the same in every sequence, and are stored once");
    group.option("-r,--repetitions", "N,…", repeats_, cli::list_of(cli::number(1, 1000000)),
                 "Samples of each test (5)");
    group.flag("--profile", profiles_,
               "Show the time in each kind of operation, and a model of the speed-up on more cores");
    for (const std::string_view name : {"temperature", "top_k", "top_p", "min_p"})
      cli::define_setting(flags.under("Sampling"), *find_setting(name), settings_);
    define_engine(flags, &sweep_);
    flags.exclude("--shared-prefix", {"--no-prefix-cache"});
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
    const Sampling sampling = {*settings_.temperature, *settings_.top_k, *settings_.top_p, *settings_.min_p};
    std::vector<Test> tests;
    for (const Index parallel : or_else(sweep_.parallel, engine_flags().parallel)) {
      for (const Index depth : depths_) {
        for (const int repeats : repeats_) {
          for (const Index prompt : prompts_)
            tests.push_back({prompt, 0, depth, parallel, repeats, shares_prefix_, sampling});
          for (const Index generation : generations_)
            tests.push_back({0, generation, depth, parallel, repeats, shares_prefix_, sampling});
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
      if (!common().json) write_result(result, results_.size() == 1);
    }
  }

  std::vector<Index> prompts_ = {512};
  std::vector<Index> generations_ = {128};
  std::vector<Index> depths_ = {0};
  std::vector<int> repeats_ = {5};
  bool shares_prefix_ = false;
  bool profiles_ = false;
  Settings settings_ = Settings::built_in();
  cli::Sweep sweep_;
  OrderedJson results_ = OrderedJson::array();
};

}  // namespace
}  // namespace bench

std::unique_ptr<cli::Command> make_bench_command() { return std::make_unique<bench::BenchCommand>(); }

}  // namespace tarn

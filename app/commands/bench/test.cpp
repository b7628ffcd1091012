#include "app/commands/bench/test.h"

#include "core/units.h"

namespace tarn::bench {
namespace {

constexpr Index kDecodeStepsPerModel = 9;

EngineOptions options_for(const Test& test, EngineOptions limits) {
  limits.max_num_seqs = test.parallel;
  ++limits.context;  // for the token that is not computed
  return limits;
}

}  // namespace

TestRunner::TestRunner(const ModelRunner& runner, const EngineOptions& limits, const Test& test)
    : runner_(runner),
      test_(test),
      step_tokens_(limits.max_num_batched_tokens),
      engine_(runner, options_for(test, limits)) {
  Test warm_up = test;
  warm_up.generation = std::min<Index>(test.generation, 1);
  warm_up.depth = 0;
  // A GPU captures its graphs the second time round.
  for (int pass = runner.memory().device().is_host() ? 1 : 2; pass > 0; --pass) {
    prepare(warm_up);
    engine_.finish([](const TokenEvent& /*event*/) {});
  }
}

double TestRunner::tokens_per_second(Profiler* profiler) {
  prepare(test_);
  if (profiler != nullptr) profiler->resume();
  runner_.memory().set_profiler(profiler);
  const Stopwatch clock;
  double seconds = 0;
  engine_.finish([&](const TokenEvent& /*event*/) { seconds = clock.seconds(); });
  runner_.memory().set_profiler(nullptr);
  return static_cast<double>((test_.prompt + test_.generation) * test_.parallel) / seconds;
}

void TestRunner::record_steps(std::span<cpu::ScalingModel> models) {
  // A prefill's later steps are slower than its first, so each model gets a first one.
  Test brief = test_;
  brief.prompt = std::min(test_.prompt, std::max<Index>(step_tokens_ / test_.parallel, 1));
  brief.generation = std::min(test_.generation, kDecodeStepsPerModel * std::ssize(models));
  Backend& backend = runner_.decoder().backend();
  for (size_t turn = 0; turn < models.size();) {
    prepare(brief);
    for (;; ++turn) {
      cpu::ScalingModel& model = models[turn % models.size()];
      backend.set_scaling_model(&model);
      model.start_step();
      if (!engine_.step([](const TokenEvent& /*event*/) {})) break;
      model.finish_step();
    }
    backend.set_scaling_model(nullptr);
  }
}

// A decode starts from one token. Both kinds of test end with a token that is chosen but not computed.
void TestRunner::prepare(const Test& test) {
  const auto extend = [&](std::vector<Token>& tokens, Index size) {
    while (std::ssize(tokens) < size) tokens.push_back(static_cast<Token>(random_() % runner_.config().vocab_size));
  };
  if (test.shares_prefix) extend(shared_prefix_, test.depth);
  for (Index i = 0; i < test.parallel; ++i) {
    std::vector<Token> prompt = shared_prefix_;
    extend(prompt, test.depth + std::max<Index>(test.prompt, 1));
    Sampling sampling = test.sampling;
    sampling.seed = random_();
    engine_.submit(
        {.prompt = std::move(prompt), .max_new_tokens = std::max<Index>(test.generation, 1), .sampling = sampling});
  }
  engine_.finish([](const TokenEvent& /*event*/) {}, test.depth);
}

}  // namespace tarn::bench

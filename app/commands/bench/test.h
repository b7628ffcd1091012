#pragma once

#include <random>

#include "models/runtime/engine.h"
#include "ops/cpu/scaling_model.h"

namespace tarn::bench {

// Either a prefill or a decode, of each of `parallel` sequences that hold `depth` tokens already.
struct Test {
  Index prompt;
  Index generation;
  Index depth;
  Index parallel;
  int repeats;
  bool shares_prefix;  // those `depth` tokens are the same in all, and are stored once
  Sampling sampling;
};

// Runs one test on random tokens, after a warm-up.
class TestRunner {
 public:
  TestRunner(const ModelRunner& runner, const EngineOptions& limits, const Test& test);

  // The profiler, if there is one, covers the same stretch as the clock.
  double tokens_per_second(Profiler* profiler);

  // Runs a few of the test's steps on one thread, under each of the models in turn.
  void record_steps(std::span<cpu::ScalingModel> models);

 private:
  // Submits the sequences, and brings them to their depth.
  void prepare(const Test& test);

  const ModelRunner& runner_;
  Test test_;
  Index step_tokens_;
  Engine engine_;
  std::minstd_rand random_;
  std::vector<Token> shared_prefix_;
};

}  // namespace tarn::bench

#include "models/runtime/memory_estimate.h"

#include <doctest/doctest.h>

#include "models/runtime/draft_model.h"
#include "tests/models/tiny_model.h"

namespace tarn::test {
namespace {

// Fills every sequence's context, and compares what that took with the estimate.
void check_estimate_against_run(const TinyModel& tiny, const EngineOptions& limits, bool scoring) {
  const MemoryEstimate estimate = MemoryEstimator(tiny.checkpoint, tiny.options).estimate(limits, scoring);
  Memory memory(choose_allocator("malloc"));
  const ModelRunner model(tiny.checkpoint, tiny.options, memory);
  memory.reset_counts();
  Engine engine(model, limits);
  for (Index i = 0; i < limits.max_num_seqs; ++i) {
    EngineRequest request = request_of(limits.context - 20 - i, scoring ? 0 : 20);
    request.score_prompt = scoring;
    request.sampling.top_k = 0;  // these two take the most scratch for sampling
    request.penalties.repeat = 1.1;
    engine.submit(request);
  }
  engine.finish(Recorder());

  CHECK(estimate.weights == memory.weights_bytes());
  CHECK(estimate.kv >= memory.usage(Pool::kCache).requested.peak_bytes);
  const Index peak = memory.usage(Pool::kTemporaries).requested.peak_bytes;
  CHECK(estimate.scratch >= peak);
  CHECK(7 * estimate.scratch < 10 * peak);
  CHECK(estimate.graphs == 0);
}

}  // namespace

TEST_CASE("the memory estimate is a close upper bound on what a real run takes") {
  for (const std::string kind : {"full attention", "sliding window", "recurrent", "mapped weights"}) {
    TinyModel tiny;
    if (kind == "sliding window") tiny.slide(30, false);
    if (kind == "recurrent") tiny.recur();
    if (kind == "mapped weights") tiny.options.weights = {.max_resident_bytes = 50'000};
    for (const bool scoring : {false, true}) {
      INFO(kind, scoring ? ", scoring" : "");
      check_estimate_against_run(tiny, {.context = 300, .max_num_batched_tokens = 256}, scoring);
      check_estimate_against_run(tiny, {.context = 120, .max_num_batched_tokens = 90, .max_num_seqs = 3}, scoring);
    }
  }
}

TEST_CASE_FIXTURE(TinyModel, "the memory estimate covers a draft model whose steps are longer than the target's") {
  const RecurrentModel small;
  const EngineOptions limits = {
      .context = 200, .max_num_batched_tokens = 8, .max_num_seqs = 2, .drafts = true, .step_clock = nullptr};
  const MemoryEstimate estimate = MemoryEstimator(checkpoint, options, &small.checkpoint).estimate(limits, false);
  Memory memory(choose_allocator("malloc"));
  const ModelRunner model(checkpoint, options, memory);
  const ModelRunner draft(small.checkpoint, draft_model_options(options), memory);
  memory.reset_counts();
  Engine engine(model, limits, make_draft_model_proposer(draft, limits, 0.01));
  for (const Index prompt_size : {131, 133}) {
    EngineRequest request = request_of(prompt_size, kUnlimited);
    request.sampling.top_k = 0;
    request.penalties.repeat = 1.1;
    engine.submit(request);
  }
  engine.finish(Recorder());

  CHECK(estimate.weights == memory.weights_bytes());
  CHECK(estimate.kv >= memory.usage(Pool::kCache).requested.peak_bytes);
  CHECK(memory.usage(Pool::kCache).requested.peak_bytes > cache_bytes(checkpoint.config, limits));
  CHECK(estimate.scratch >= memory.usage(Pool::kTemporaries).requested.peak_bytes);
}

TEST_CASE_FIXTURE(TinyModel, "the memory estimate reads no matrix, and absurd options do not overflow it") {
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.cols > 1) tensor.data = nullptr;
  }
  const MemoryEstimator estimator(checkpoint, options);
  MemoryEstimate last;
  for (const Index size : {Index{1}, Index{1} << 10, Index{1} << 17, Index{1} << 40, kUnlimited}) {
    CAPTURE(size);
    const MemoryEstimate next =
        estimator.estimate({.context = size, .max_num_batched_tokens = size, .max_num_seqs = size}, false);
    CHECK(next.kv >= last.kv);
    CHECK(next.scratch >= last.scratch);
    last = next;
  }
  CHECK(last.kv >= kMaxBytes);
  CHECK(last.scratch > 1024 * kMiB);
}

}  // namespace tarn::test

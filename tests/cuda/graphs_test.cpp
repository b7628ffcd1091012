#include <doctest/doctest.h>

#include "tests/cuda/rig.h"
#include "tests/models/tiny_model.h"

namespace tarn::test {
namespace {

using cuda::GraphMode;

const std::vector<Index> kBuckets = {4, 8, 18};

// Feeds a model hand-made batches, whose tokens and lengths never repeat.
class Driver : TinyModel {
 public:
  Driver(std::string_view allocator, GraphMode mode, const std::vector<Index>& buckets = kBuckets)
      : memory(choose_allocator(allocator, cuda::open_gpu(0))),
        model_(checkpoint, {cuda::make_backend_factory(cpu::best_kernels(), 1, {mode, buckets}), options.weights},
               memory) {}

  // The first `decoding` rows each continue a sequence, and the others are one more sequence's prompt.
  const Batch& plan(Index rows, Index decoding, DType kv_type = DType::kQ8_0) {
    batch_ = {EngineOptions{.key_type = kv_type, .value_type = kv_type}.kv_layout(checkpoint.config), {}, {}, {}, {}};
    for (Index i = 0; i < decoding; ++i) add_run(sequences_[{kv_type, i}], 1);
    if (rows > decoding) add_run(sequences_[{kv_type, rows < 64 ? -1 : -rows}], rows - decoding);
    return batch_;
  }

  std::vector<float> logits(
      const Batch& batch, FunctionRef<void(Index)> before_layer = [](Index /*layer*/) {}) const {
    const Decoder& decoder = model_.decoder();
    const Floats hidden = decoder.forward(batch, before_layer);
    const Floats all = decoder.logits(Tensor(hidden).row_range(0, std::ssize(batch.output_rows)));
    const std::span<const float> values = decoder.backend().read_back(all);
    return {values.begin(), values.end()};
  }

  GraphCounts counts() const { return *model_.decoder().backend().graph_counts(); }

  // At, just under and just over each edge: mixed batches, and up to a point batches that only decode.
  std::vector<float> cross_edges(const std::vector<Index>& buckets) {
    std::vector<float> all;
    for (const Index edge : buckets) {
      for (const Index rows : {edge - 1, edge, edge + 1, edge - 1, edge}) {
        for (const Index decoding : {std::min<Index>(rows / 2, 3), rows}) {
          if (rows == 0 || decoding > 40) continue;
          const std::vector<float> step = logits(plan(rows, decoding));
          all.insert(all.end(), step.begin(), step.end());
        }
      }
    }
    return all;
  }

  Memory memory;

 private:
  struct Sequence {
    std::vector<Buffer<std::byte>> blocks;
    std::vector<std::byte*> table;
    Index length = 0;
  };

  void add_run(Sequence& sequence, Index rows) {
    while (std::ssize(sequence.table) * kBlockTokens < sequence.length + rows)
      sequence.table.push_back(sequence.blocks.emplace_back(memory.cache(), 1, batch_.kv.block_bytes()).data());
    batch_.runs.push_back({batch_.rows(), rows, sequence.length, sequence.table.data()});
    for (Index i = 0; i < rows; ++i) {
      batch_.tokens.push_back(static_cast<Token>(random_() % kVocabulary));
      batch_.positions.push_back(sequence.length++);
    }
    batch_.output_rows.push_back(batch_.rows() - 1);
  }

  ModelRunner model_;
  std::minstd_rand random_;
  std::map<std::pair<DType, Index>, Sequence> sequences_;
  Batch batch_;
};

}  // namespace

TEST_CASE("graphs change no bit at the edges of buckets, under any allocator") {
  const std::vector<float> expected = Driver("malloc", GraphMode::kOff).cross_edges(kBuckets);
  REQUIRE(std::ranges::all_of(expected, [](float logit) { return std::isfinite(logit); }));
  for (const AllocatorKind& kind : allocator_kinds()) {
    for (const GraphMode mode : {GraphMode::kOff, GraphMode::kPiecewise, GraphMode::kFull}) {
      if (!kind.is_built_in) continue;
      INFO(kind.name, " in mode ", static_cast<int>(mode));
      Driver driver(kind.name, mode);
      CHECK(same_bits(driver.cross_edges(kBuckets), expected));
      // Two layers make three pieces.
      const Index graphs_a_bucket = mode == GraphMode::kOff ? 0 : mode == GraphMode::kPiecewise ? 3 : 4;
      CHECK(driver.counts().captures == graphs_a_bucket * std::ssize(kBuckets));
      CHECK(driver.counts().replays >= 2 * driver.counts().captures);
    }
  }
}

TEST_CASE("graphs change no bit at the edges of the default buckets" * doctest::test_suite("long")) {
  const std::vector<Index> buckets = cuda::GraphOptions().buckets;
  const std::vector<float> expected = Driver("malloc", GraphMode::kOff).cross_edges(buckets);
  for (const GraphMode mode : {GraphMode::kPiecewise, GraphMode::kFull})
    CHECK(same_bits(Driver("cuda-pool", mode, buckets).cross_edges(buckets), expected));
}

TEST_CASE("a replayed step asks nothing of the allocator, and one above the last bucket is eager") {
  for (const GraphMode mode : {GraphMode::kPiecewise, GraphMode::kFull}) {
    for (const Index decoding : {3, 7}) {
      Driver driver("malloc", mode);
      for (int i = 0; i < 2; ++i) driver.logits(driver.plan(7, decoding));
      const Batch& batch = driver.plan(7, decoding);
      const Index calls = driver.memory.usage().requested.calls;
      driver.logits(batch);
      CHECK(driver.memory.usage().requested.calls == calls);
      CHECK(driver.counts().replays == (mode == GraphMode::kFull && decoding == 7 ? 1 : 3));
      CHECK(driver.counts().eager_steps == 1);

      for (int i = 0; i < 2; ++i) driver.logits(driver.plan(19, 0));
      CHECK(driver.counts().eager_steps == 3);
    }
  }
}

TEST_CASE("a whole step's graph suits any length, follows the cache's type, and survives an interrupted capture") {
  const auto run = [](GraphMode mode) {
    Driver driver("arena", mode);
    std::vector<float> all;
    for (int step = 0; step < 68; ++step) {
      const Batch& batch = driver.plan(1, 1, step < 3 ? DType::kF16 : DType::kQ4_0);
      const auto interrupt = [](Index layer) {
        if (layer == 1) throw std::runtime_error("interrupted");
      };
      if (step == 1 || step == 5) CHECK_THROWS(driver.logits(batch, interrupt));
      const std::vector<float> logits = driver.logits(batch);
      all.insert(all.end(), logits.begin(), logits.end());
    }
    return all;
  };
  CHECK(same_bits(run(GraphMode::kFull), run(GraphMode::kOff)));
}

TEST_CASE_TEMPLATE("on a GPU too, a request's results depend on no other request and no prefix cache", T, TinyModel,
                   RecurrentModel) {
  T tiny;
  tiny.options.backend = cuda::make_backend_factory(cpu::best_kernels(), 2, {GraphMode::kFull, kBuckets});
  Memory memory(choose_allocator("cuda-pool", cuda::open_gpu(0)));
  const ModelRunner model(tiny.checkpoint, tiny.options, memory);
  std::vector<EngineRequest> requests = {request_of(91, 4), request_of(91, 3), request_of(1, 9), request_of(20, 2)};
  requests[1].prompt[88] = 0;  // so it shares one block, and copies another
  Engine engine(model, {.context = 1000, .max_num_batched_tokens = 17, .max_num_seqs = 3, .prefix_cache = true});
  for (const EngineRequest& request : requests) engine.submit(request);
  const Recorder recorder;
  Index reused = 0;
  engine.finish([&](const TokenEvent& event) {
    reused = std::max(reused, event.reused);
    recorder(event);
  });
  CHECK(reused == (engine.cache().state_bytes() > 0 ? 64 : 88));
  for (RequestId id = 0; id < std::ssize(requests); ++id) CHECK(recorder.traces[id] == run_alone(model, requests[id]));
}

}  // namespace tarn::test

#pragma once

#include <optional>
#include <set>

#include "ops/cuda/graphs.h"
#include "ops/cuda/kernels.h"

namespace tarn::cuda {

// Decides how each step runs: eagerly, as a piecewise CUDA graph, or as one full graph. Operations ask it where their
// memory comes from and where their kernels go.
class Stepper {
 public:
  Stepper(Gpu& gpu, GraphOptions options, Index graph_bytes, Memory& memory);

  void step(const Batch& batch, FunctionRef<void(Index rows)> work);
  void graph_segment(Index key, FunctionRef<void()> work);

  // After a step in a bucket this stays the graphs' memory, so that its logits need no allocator either.
  std::pmr::memory_resource& temporaries() {
    return bucket_ > 0 ? graph_memory_->temporaries() : memory_.temporaries();
  }
  Queue queue() const { return {gpu_.stream(), execution_ == Execution::kReplayed}; }

  // These are valid during a step.
  const Row* rows() const { return rows_; }
  Index padded_outputs(const Batch& batch) const { return bucket_ > 0 ? bucket_ : std::ssize(batch.output_rows); }
  bool must_suit_any_length() const { return execution_ == Execution::kFullGraph; }

  GraphCounts counts() const;

 private:
  enum class Execution {
    kEager,
    kPiecewise,
    kFullGraph,
    kReplayed,  // a full graph has run; the step launches nothing, and only finds its results' addresses
  };

  static constexpr Index kWholeStep = -1;  // as a segment's key

  Index bucket_for(const Batch& batch) const;
  void upload_inputs(const Batch& batch, Index rows, std::byte* to);
  void run(const Batch& batch, FunctionRef<void()> work);
  GraphKey key_of(Index segment) const { return {bucket_, kv_.key_type, kv_.value_type, segment}; }

  Gpu& gpu_;
  GraphOptions options_;
  Memory& memory_;
  std::optional<GraphMemory> graph_memory_;
  Graphs graphs_;
  std::set<GraphKey> warmed_up_;
  Index eager_steps_ = 0;

  Index bucket_ = 0;  // none
  KvLayout kv_;
  Execution execution_ = Execution::kEager;
  const Row* rows_ = nullptr;
};

}  // namespace tarn::cuda

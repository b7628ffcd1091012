#pragma once

#include <map>
#include <tuple>

#include "alloc/cuda/gpu.h"
#include "alloc/policies/arena.h"
#include "ops/backend.h"
#include "ops/cuda/cuda_backend.h"

namespace tarn::cuda {

// The one block of memory that all CUDA graphs use, since captured addresses must not change. The same requests in the
// same order get the same addresses. Memory allocated during a capture would belong to the graph, so the block is taken
// beforehand, from any allocator.
class GraphMemory {
 public:
  GraphMemory(std::pmr::memory_resource& upstream, Index temporary_bytes);

  const Buffer<std::byte>& inputs() const { return inputs_; }
  std::pmr::memory_resource& temporaries() { return counted_; }
  bool is_unused() const { return tally_.live_bytes == 0; }
  Index bytes() const { return bytes_; }

 private:
  Index bytes_;
  Index budget_ = kMaxBytes;
  Limit limited_;
  Arena arena_{limited_, 0};
  Buffer<std::byte> inputs_;  // while this is live, the arena never releases its chunk
  Tally tally_;
  Count counted_{arena_, tally_};
};

// What a captured graph depends on, besides the model: the bucket, the types of keys and values, and the segment.
using GraphKey = std::tuple<Index, DType, DType, Index>;

class Graphs {
 public:
  explicit Graphs(Gpu& gpu) : gpu_(gpu) {}
  ~Graphs() { TARN_CHECK_QUIETLY(cudaStreamSynchronize(gpu_.stream())); }

  // Launches the graph of `work`. Returns true if that had to be captured first, and so has been called.
  bool launch(GraphKey key, FunctionRef<void()> work);

  Index captures() const { return std::ssize(graphs_); }
  Index replays() const { return replays_; }

 private:
  using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  Executable capture(FunctionRef<void()> work) const;

  Gpu& gpu_;
  std::map<GraphKey, Executable> graphs_;
  Index replays_ = 0;
};

}  // namespace tarn::cuda

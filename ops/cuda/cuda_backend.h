#pragma once

#include <memory>
#include <vector>

#include "alloc/memory/memory.h"
#include "ops/backend.h"
#include "ops/cpu/context.h"

namespace tarn::cuda {

enum class GraphMode {
  kOff,
  kPiecewise,  // a graph for each segment between attentions
  kFull,       // those, and one graph for the whole of a step that only decodes
};

struct GraphOptions {
  GraphMode mode = GraphMode::kOff;
  std::vector<Index> buckets = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 768, 1024};  // padded batch sizes, ascending

  // Without the buckets that steps of at most this many rows would never use.
  GraphOptions for_steps_of(Index rows) const {
    const auto last = std::ranges::lower_bound(buckets, rows);
    return {mode, {buckets.begin(), last == buckets.end() ? last : last + 1}};
  }
};

// For memory on a GPU. `packer` repacks weights on their way there. `graph_bytes` holds the temporaries of a step of
// the largest bucket, and of its logits.
//
// Results are the same, bit for bit, whatever the batch, the allocator and the graphs. They are not the CPU's.
std::unique_ptr<Backend> make_backend(const cpu::Context& packer, const GraphOptions& graphs, Index graph_bytes,
                                      Memory& memory);

}  // namespace tarn::cuda

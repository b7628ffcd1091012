#pragma once

#include <memory>
#include <vector>

#include "ops/backend_factory.h"

namespace tarn::cuda {

enum class GraphMode {
  kOff,
  kPiecewise,  // a graph for each segment between attentions
  kFull,       // those, and one graph for the whole of a step that only decodes
};

struct GraphOptions {
  GraphMode mode = GraphMode::kOff;
  std::vector<Index> buckets = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 768, 1024};  // padded batch sizes, ascending
};

// For memory on a GPU. The kernels and the threads repack weights on their way there.
//
// Results are the same, bit for bit, whatever the batch, the allocator and the graphs. They are not the CPU's.
std::shared_ptr<const BackendFactory> make_backend_factory(const cpu::Kernels& kernels, int threads,
                                                           const GraphOptions& graphs);

}  // namespace tarn::cuda

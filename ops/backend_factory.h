#pragma once

#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "alloc/memory/memory.h"
#include "ops/backend.h"

namespace tarn {

namespace cpu {
struct Kernels;
}  // namespace cpu

// The steps that a back end may capture as graphs. The default is none.
struct GraphCapacity {
  Index rows = 0;           // of the largest, as BackendFactory::graph_rows gives them
  Index scratch_bytes = 0;  // for the temporaries of that step, and of its logits
};

// What decides which matmul and attention kernels some models run.
struct KernelUse {
  std::set<DType> weight_types;
  std::set<DType> expert_types;
  std::vector<LayerLayout> attention_layers;
};

// Makes one kind of back end, and says beforehand how much memory that takes. Code that runs models asks this, and
// never whether it is on a GPU.
class BackendFactory {
 public:
  virtual ~BackendFactory() = default;

  // "cpu" or "cuda". Back ends of one name give the same bits.
  virtual std::string_view name() const = 0;

  // `memory` must be on this back end's device, and outlive the back end. The factory need not.
  virtual std::unique_ptr<Backend> make_backend(Memory& memory, GraphCapacity graphs) const = 0;

  // Throws unless these kernels agree with the CPU's on a small input. All the memory that it takes is given back.
  virtual void check_kernels(const KernelUse& /*use*/, const std::shared_ptr<Device>& /*device*/) const {}

  // For the work that stays on the host, such as sampling.
  virtual const cpu::Kernels& host_kernels() const = 0;
  // Whether tensors lie in the host's memory, so that such work draws from the same pools.
  virtual bool uses_host_memory() const = 0;

  // Whether Backend::upload_table leaves a matrix mapped in its file, where it takes none of the weights' memory.
  virtual bool can_map_weights() const = 0;
  // What Backend::upload_matrix and Backend::prepare take of the weights' memory.
  virtual Index matrix_bytes(DType type, Index rows, Index cols) const = 0;
  virtual Index expert_index_bytes(const Experts& /*experts*/) const { return 0; }

  // As the back end's Backend::can_run_row_subset.
  virtual bool can_run_row_subset() const { return false; }

  // Upper bounds on the temporaries that an operation takes besides its result, for at most this many rows.
  virtual Index matmul_scratch_bytes(Index rows, std::span<const Linear* const> layers) const = 0;
  virtual Index moe_scratch_bytes(Index rows, const Experts& experts) const = 0;
  virtual Index attention_scratch_bytes(Index rows, const LayerLayout& kv, Index num_heads, Index context) const = 0;
  virtual Index add_rms_norm_scratch_bytes(Index /*cols*/) const { return 0; }
  // Held throughout a step whose block tables have this many entries in all.
  virtual Index step_input_bytes(Index /*rows*/, Index /*block_table_entries*/) const { return 0; }

  // The rows, with padding, of the largest graph that steps of at most `max_step_rows` use. Zero without graphs.
  virtual Index graph_rows(Index /*max_step_rows*/) const { return 0; }
  // What a back end with these graphs takes of the KV cache's pool.
  virtual Index graph_bytes(GraphCapacity /*graphs*/) const { return 0; }
};

}  // namespace tarn

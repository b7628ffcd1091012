#pragma once

#include <deque>

#include "ops/backend_factory.h"

namespace tarn {

// A back end that computes nothing and touches no memory. It counts the bytes that the factory's real back end would
// take for the same calls. The tensors that it returns must not be read or written.
class DryRunBackend final : public Backend {
 public:
  // The most that a step holds, beyond what its Batch says.
  struct StepBounds {
    Index context;
    Index block_table_entries;
  };

  explicit DryRunBackend(const BackendFactory& factory) : factory_(factory) {}

  // Of all that has been uploaded.
  Index weight_bytes() const { return weight_bytes_; }
  Index mapped_bytes() const { return mapped_bytes_; }  // of tables that stay in their file

  // Runs `work`, and returns the peak of its temporaries.
  Index measure(StepBounds bounds, FunctionRef<void()> work);

  // Counts scratch that is taken and given back at once.
  void use_scratch(Index bytes);

  Matrix upload_matrix(const StoredTensor& stored, DType type) override;
  Matrix upload_table(const StoredTensor& stored) override;
  Floats upload_vector(std::span<const float> values) override;
  void prepare(Experts& experts) override { weight_bytes_ += factory_.expert_index_bytes(experts); }

  Floats temporary(Index rows, Index cols) override { return {temporaries_, rows, cols}; }
  Floats zeros(Index rows, Index cols) override { return temporary(rows, cols); }
  Floats gather_outputs(Tensor x, const Batch& batch) override;
  Floats rms_norm(Tensor x, const Norm& /*norm*/) override { return temporary(x.rows, x.cols); }
  void add_rms_norm(Tensor x, const Norm& norm, Tensor sum) override;
  Floats linear(Tensor x, std::initializer_list<const Linear*> layers) override;
  void add_linear(Tensor x, const Linear& layer, Tensor sum) override;
  Floats fused_gate_up(Tensor x, const Linear& gate, const Linear& up, Activation activation) override;
  void fused_moe(Tensor x, Tensor logits, const Experts& experts, Activation activation, Tensor sum) override;
  void add_lora(Tensor x, const LoraWeights& lora, Tensor lora_mask, Tensor sum) override;
  void attention(Tensor queries, const Floats& sinks, const Batch& batch, Index layer, Tensor out) override;
  void gated_delta_rule(Tensor inputs, const DeltaRule& net, const Batch& batch, Tensor out) override;
  void step(const Batch& batch, FunctionRef<void(Index rows)> work) override;
  bool can_run_row_subset() const override { return factory_.can_run_row_subset(); }

  // These take no memory.
  std::span<const float> read_back(Tensor /*x*/) override { return {}; }
  void embed(const Matrix& /*table*/, float /*scale*/, const Batch& /*batch*/, Tensor /*out*/) override {}
  void act_and_mul(Tensor /*gates*/, Activation /*activation*/, Tensor /*x*/) override {}
  void scale(float /*factor*/, Tensor /*x*/) override {}
  void soft_cap(float /*cap*/, Tensor /*x*/) override {}
  void build_lora_mask(const Batch& /*batch*/, Tensor /*lora_mask*/) override {}
  void rope_table(const Batch& /*batch*/, const Rope& /*rope*/, Tensor /*out*/) override {}
  void rope_and_cache_kv(Tensor /*qkv*/, const HeadTransform& /*transform*/, const Batch& /*batch*/, Index /*layer*/,
                         Tensor /*queries*/) override {}
  void scale_queries(const Batch& /*batch*/, QueryScaling /*scale*/, Tensor /*queries*/) override {}
  void gated_short_conv(Tensor /*inputs*/, const ShortConv& /*conv*/, const Batch& /*batch*/, Tensor /*out*/) override {
  }

 private:
  // Counts as an Arena allocates: a block's space comes back only once every block above it is free too. CUDA graphs
  // work in an arena of fixed size, so the peak of live bytes would not be enough.
  class DryArena final : public Allocator {
   public:
    Index take_peak() { return std::exchange(peak_height_, 0); }

   private:
    // Its address stands in for that of the block.
    struct alignas(kCacheLine) Record {
      Index end;
      bool is_live;
    };

    void* do_allocate(size_t bytes, size_t alignment) override;
    void do_deallocate(void* block, size_t bytes, size_t alignment) override;

    std::deque<Record> stack_;
    Index peak_height_ = 0;
  };

  const BackendFactory& factory_;
  StepBounds bounds_ = {};
  Index weight_bytes_ = 0;
  Index mapped_bytes_ = 0;
  DryArena vectors_;
  DryArena temporaries_;
};

}  // namespace tarn

#include "ops/cpu/cpu_backend.h"

#include <algorithm>

#include "core/portable_math.h"
#include "ops/cpu/attention.h"
#include "ops/cpu/delta_net.h"
#include "ops/cpu/kv_store.h"
#include "ops/cpu/linear.h"
#include "ops/cpu/matmul.h"
#include "ops/cpu/moe.h"
#include "ops/cpu/packing.h"
#include "ops/cpu/scaling_model.h"
#include "ops/cpu/short_conv.h"

namespace tarn::cpu {
namespace {

// A single row is divided too, where its values are many or slow to compute.
constexpr Index kSoftCapTaskCols = 2048;
constexpr Index kRopeTaskPairs = 16;

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Kernels& kernels, int threads, Memory& memory)
      : context_{kernels, threads, memory.temporaries()}, threads_(threads), memory_(memory) {}

  Matrix upload_matrix(const StoredTensor& stored, DType type) override {
    Buffer<std::byte> packed(memory_.weights(), round_up(stored.rows, kStripRows), bytes_of(type, stored.cols));
    memory_.set_operation("upload");
    pack_matrix(context_, stored, type, packed.data());
    return {type, stored.rows, stored.cols, std::move(packed)};
  }

  Matrix upload_table(const StoredTensor& stored) override {
    return {stored.type, stored.rows, stored.cols, {}, stored};
  }

  Floats upload_vector(std::span<const float> values) override {
    Floats vector(memory_.weights(), 1, std::ssize(values));
    std::ranges::copy(values, vector.data());
    return vector;
  }

  std::span<const float> read_back(Tensor x) override { return {x.data, static_cast<size_t>(x.rows * x.cols)}; }

  Floats temporary(Index rows, Index cols) override { return output_of("temporary", rows, cols); }

  Floats zeros(Index rows, Index cols) override {
    Floats out = temporary(rows, cols);
    std::ranges::fill(out.span(), 0.0F);
    return out;
  }

  Floats gather_outputs(Tensor x, const Batch& batch) override {
    Floats out = output_of("gather", std::ssize(batch.output_rows), x.cols);
    for (Index i = 0; i < out.rows(); ++i) std::copy_n(x.row(batch.output_rows[i]), x.cols, out.row(i));
    return out;
  }

  void embed(const Matrix& table, float scale, const Batch& batch, Tensor out) override {
    memory_.set_operation("embed");
    context_.parallel_for(batch.rows(), [&](Index row, int /*thread*/) {
      const Index token = batch.tokens[row];
      if (table.is_mapped()) {
        decode_row(table.type, table.mapped.row(token), table.cols, out.row(row));
      } else {
        decode_packed_row(table.type, table.packed.data(), token, table.cols, out.row(row));
      }
      for (Index col = 0; col < out.cols; ++col) out.row(row)[col] *= scale;
    });
  }

  Floats rms_norm(Tensor x, const Norm& norm) override {
    Floats out = output_of("rms_norm", x.rows, x.cols);
    context_.parallel_for(x.rows, [&](Index row, int /*thread*/) {
      context_.kernels.rms_norm(x.row(row), norm.weight.data(), norm.epsilon, x.cols, out.row(row));
    });
    return out;
  }

  void add_rms_norm(Tensor x, const Norm& norm, Tensor sum) override {
    const Floats normed = output_of("rms_norm", context_.threads, x.cols);
    context_.parallel_for(x.rows, [&](Index row, int thread) {
      context_.kernels.rms_norm(x.row(row), norm.weight.data(), norm.epsilon, x.cols, normed.row(thread));
      context_.kernels.add(normed.row(thread), 1, x.cols, sum.row(row));
    });
  }

  void act_and_mul(Tensor gates, Activation activation, Tensor x) override {
    memory_.set_operation("gate");
    context_.parallel_for(x.rows, [&](Index row, int /*thread*/) {
      if (gates.cols == 1)
        return context_.kernels.act_and_mul_broadcast(activation, *gates.row(row), x.cols, x.row(row));
      context_.kernels.act_and_mul(activation, gates.row(row), x.row(row), x.cols, x.row(row));
    });
  }

  void scale(float factor, Tensor x) override {
    context_.parallel_for(x.rows, [&](Index row, int /*thread*/) {
      for (float& value : std::span(x.row(row), x.cols)) value *= factor;
    });
  }

  void soft_cap(float cap, Tensor x) override {
    memory_.set_operation("soft_cap");
    context_.for_each_segment(x.rows, x.cols, kSoftCapTaskCols, [&](Index row, Index first, Index count) {
      context_.kernels.soft_cap(cap, count, x.row(row) + first);
    });
  }

  Floats linear(Tensor x, std::initializer_list<const Linear*> layers) override {
    Index cols = 0;
    for (const Linear* layer : layers) cols += layer->weights.rows;
    Floats out = output_of("linear", x.rows, cols);
    cpu::linear(context_, x, layers, out);
    return out;
  }

  void add_linear(Tensor x, const Linear& layer, Tensor sum) override {
    memory_.set_operation("add_linear");
    cpu::add_linear(context_, x, layer, sum);
  }

  Floats fused_gate_up(Tensor x, const Linear& gate, const Linear& up, Activation activation) override {
    Floats out = output_of("gated", x.rows, gate.weights.rows);
    cpu::fused_gate_up(context_, x, gate, up, activation, out);
    return out;
  }

  void fused_moe(Tensor x, Tensor logits, const Experts& experts, Activation activation, Tensor sum) override {
    memory_.set_operation("experts");
    cpu::fused_moe(context_, x, logits, experts, activation, sum);
  }

  void build_lora_mask(const Batch& batch, Tensor lora_mask) override {
    for (Index row = 0; row < lora_mask.rows; ++row) {
      for (Index i = 0; i < lora_mask.cols; ++i)
        lora_mask.row(row)[i] = static_cast<float>(batch.run_of(row).adapters >> i & 1);
    }
  }

  void add_lora(Tensor x, const LoraWeights& lora, Tensor lora_mask, Tensor sum) override {
    memory_.set_operation("adapter");
    cpu::add_lora(context_, x, lora, lora_mask, sum);
  }

  void rope_table(const Batch& batch, const Rope& rope, Tensor table) override {
    memory_.set_operation("rotation");
    const Index pairs = std::ssize(rope.frequencies);
    context_.for_each_segment(batch.rows(), pairs, kRopeTaskPairs, [&](Index row, Index first, Index count) {
      for (Index i = first; i < first + count; ++i) {
        const auto [sin, cos] = portable::sin_cos(static_cast<double>(batch.positions[row]) * rope.frequencies[i]);
        table.row(row)[i] = static_cast<float>(cos * rope.attention_factor);
        table.row(row)[pairs + i] = static_cast<float>(sin * rope.attention_factor);
      }
    });
  }

  void rope_and_cache_kv(Tensor qkv, const HeadTransform& transform, const Batch& batch, Index layer,
                         Tensor queries) override {
    memory_.set_operation("rotate_and_store");
    cpu::rope_and_cache_kv(context_, qkv, transform, batch, layer, queries);
  }

  void scale_queries(const Batch& batch, QueryScaling scale, Tensor queries) override {
    context_.parallel_for(batch.rows(), [&](Index row, int /*thread*/) {
      const Index intervals = batch.positions[row] / scale.interval;
      const double temperature = 1 + scale.temperature_scale * portable::log(static_cast<double>(1 + intervals));
      const auto factor = static_cast<float>(scale.factor * temperature);
      for (float& value : std::span(queries.row(row), queries.cols)) value *= factor;
    });
  }

  void attention(Tensor queries, const Floats& sinks, const Batch& batch, Index layer, Tensor out) override {
    memory_.set_operation("attention");
    cpu::attention(context_, queries, sinks, batch, layer, out);
  }

  void gated_delta_rule(Tensor inputs, const DeltaRule& net, const Batch& batch, Tensor out) override {
    memory_.set_operation("delta_net");
    cpu::gated_delta_rule(context_, inputs, net, batch, out);
  }

  void gated_short_conv(Tensor inputs, const ShortConv& conv, const Batch& batch, Tensor out) override {
    memory_.set_operation("short_conv");
    cpu::gated_short_conv(context_, inputs, conv, batch, out);
  }

  void parallel_for_on_host(Index count, FunctionRef<void(Index index)> task) override {
    context_.parallel_for(count, [&](Index index, int /*thread*/) { task(index); });
  }

  void parallel_region(FunctionRef<void()> work) override { context_.with_thread_pool(work); }

  void step(const Batch& batch, FunctionRef<void(Index rows)> work) override {
    context_.with_thread_pool([&] { work(batch.rows()); });
  }

  bool can_run_row_subset() const override { return true; }

  void set_scaling_model(ScalingModel* model) override {
    context_.scaling_model = model;
    context_.threads = model != nullptr ? model->threads() : threads_;
  }

 private:
  // The operation's scratch, which it takes next, is traced under the same name.
  Floats output_of(std::string_view operation, Index rows, Index cols) {
    memory_.set_operation(operation);
    return {context_.memory, rows, cols};
  }

  Context context_;
  int threads_;
  Memory& memory_;
};

class CpuBackendFactory final : public BackendFactory {
 public:
  CpuBackendFactory(const Kernels& kernels, int threads) : kernels_(kernels), threads_(threads) {}

  std::string_view name() const override { return "cpu"; }

  std::unique_ptr<Backend> make_backend(Memory& memory, GraphCapacity /*graphs*/) const override {
    return std::make_unique<CpuBackend>(kernels_, threads_, memory);
  }

  const Kernels& host_kernels() const override { return kernels_; }
  bool uses_host_memory() const override { return true; }
  bool can_map_weights() const override { return true; }
  bool can_run_row_subset() const override { return true; }
  Index matrix_bytes(DType type, Index rows, Index cols) const override { return packed_bytes(type, rows, cols); }

  Index matmul_scratch_bytes(Index rows, std::span<const Linear* const> layers) const override {
    return Matmul::scratch_bytes(rows, layers, threads_);
  }

  Index moe_scratch_bytes(Index rows, const Experts& experts) const override {
    return cpu::moe_scratch_bytes(rows, experts, threads_);
  }

  Index attention_scratch_bytes(Index rows, const LayerLayout& kv, Index num_heads, Index context) const override {
    return cpu::attention_scratch_bytes(kv, num_heads, rows, context, threads_);
  }

  Index add_rms_norm_scratch_bytes(Index cols) const override { return threads_ * cols * Index{sizeof(float)}; }

 private:
  const Kernels& kernels_;
  int threads_;
};

}  // namespace

std::shared_ptr<const BackendFactory> make_backend_factory(const Kernels& kernels, int threads) {
  return std::make_shared<CpuBackendFactory>(kernels, threads);
}

}  // namespace tarn::cpu

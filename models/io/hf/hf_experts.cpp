#include "models/checkpoint/mxfp4.h"
#include "models/checkpoint/rearranged.h"
#include "models/io/hf/hf_tensors.h"

// The experts that safetensors hold transposed or packed.
namespace tarn {
namespace {

constexpr BlockLayout kFp4 = layout_of(DType::kMXFP4);
constexpr Index kCodeBytes = kFp4.values / 2;

// One kind of matrix of all experts. Where two kinds share a stack, their rows alternate.
struct Stack {
  std::string_view hf_name;
  std::string_view gguf_name;
  Index rows;
  Index cols;
  Index stride;
  Index offset;

  Order order() const {
    return [stride = stride, offset = offset](Index row) { return row * stride + offset; };
  }
};

void require_fit(bool fits, const std::string& name) {
  if (!fits) throw Error(fmt::format("the tensor {} does not fit the model's sizes", name), "download the model again");
}

StoredTensor packed_expert(const Stack& stack, Index expert, ByteTensor codes, ByteTensor scales) {
  const Index blocks = stack.cols / kFp4.values;
  const Index count = stack.rows * stack.stride * blocks;
  codes.bytes = codes.bytes.subspan(expert * count * kCodeBytes, count * kCodeBytes);
  scales.bytes = scales.bytes.subspan(expert * count, count);
  const auto make_row = [=, order = stack.order()](Index row, std::byte* out) {
    for (Index i = order(row) * blocks, end = i + blocks; i < end; ++i, out += kFp4.bytes)
      rebuild_mxfp4_block(scales.bytes[i], &codes.bytes[i * kCodeBytes], out);
  };
  const auto release = [=] {
    for (const ByteTensor& part : {codes, scales}) part.file->release(part.bytes.data(), std::ssize(part.bytes));
  };
  return generated_tensor(DType::kMXFP4, stack.rows, stack.cols, {make_row, release});
}

void unstack(const Stack& stack, Index layer, const std::map<std::string, ByteTensor>& packed, Checkpoint& checkpoint) {
  const Index experts = checkpoint.config.layers[layer].moe->num_experts;
  TensorMap& tensors = checkpoint.tensors;
  const std::string name = fmt::format("blk.{}.experts.{}", layer, stack.hf_name);
  const auto add = [&](Index expert, std::string_view suffix, const StoredTensor& tensor) {
    tensors[fmt::format("blk.{}.experts.{}.{}.{}", layer, expert, stack.gguf_name, suffix)] = tensor;
  };
  const auto add_transposed = [&](const std::string& source, std::string_view suffix, Index cols) {
    const auto found = tensors.find(source);
    if (found == tensors.end())
      throw Error(fmt::format("the tensor {} is missing", source), "download the model again");
    require_fit(found->second.rows == experts * cols && found->second.cols == stack.rows * stack.stride, source);
    for (Index i = 0; i < experts; ++i)
      add(i, suffix, transposed(found->second.row_range(i * cols, cols), stack.rows, stack.order()));
    if (stack.offset + 1 == stack.stride) tensors.erase(found);
  };
  add_transposed(name + "_bias", "bias", 1);
  if (!packed.contains(name + "_blocks") || !packed.contains(name + "_scales"))
    return add_transposed(name, "weight", stack.cols);

  const ByteTensor& codes = packed.at(name + "_blocks");
  const ByteTensor& scales = packed.at(name + "_scales");
  const Index rows = experts * stack.rows * stack.stride;
  const Index blocks = std::ssize(scales.bytes) / rows;
  require_fit(blocks * kFp4.values == stack.cols && std::ssize(codes.bytes) == rows * blocks * kCodeBytes, name);
  for (Index i = 0; i < experts; ++i) add(i, "weight", packed_expert(stack, i, codes, scales));
}

}  // namespace

void unstack_experts(Checkpoint& checkpoint, const std::map<std::string, ByteTensor>& packed) {
  const ModelConfig& config = checkpoint.config;
  for (Index layer = 0; layer < config.num_layers(); ++layer) {
    const std::optional<MoeConfig>& moe = config.layers[layer].moe;
    require_sound(moe.has_value(), "the number of experts", 0);
    for (const Stack& stack : {Stack{"gate_up_proj", "ffn_gate", moe->intermediate_size, config.hidden_size, 2, 0},
                               Stack{"gate_up_proj", "ffn_up", moe->intermediate_size, config.hidden_size, 2, 1},
                               Stack{"down_proj", "ffn_down", config.hidden_size, moe->intermediate_size, 1, 0}})
      unstack(stack, layer, packed, checkpoint);
  }
}

void unstack_experts_if_transposed(Checkpoint& checkpoint) {
  const Index hidden_size = checkpoint.config.hidden_size;
  TensorMap& tensors = checkpoint.tensors;
  for (Index layer = 0; layer < checkpoint.config.num_layers(); ++layer) {
    const std::optional<MoeConfig>& moe = checkpoint.config.layers[layer].moe;
    const std::string prefix = layer_prefix(layer);
    const auto gate_up = tensors.find(prefix + "ffn_gate_up_exps.weight");
    const auto down = tensors.find(prefix + "ffn_down_exps.weight");
    if (!moe || gate_up == tensors.end() || down == tensors.end()) continue;
    // One of the two may be square, but never both.
    const Index size = moe->intermediate_size;
    if (gate_up->second.cols != 2 * size || down->second.cols != hidden_size) continue;
    require_fit(gate_up->second.rows == moe->num_experts * hidden_size, gate_up->first);
    require_fit(down->second.rows == moe->num_experts * size, down->first);
    for (Index expert = 0; expert < moe->num_experts; ++expert) {
      const auto add = [&](std::string_view kind, const StoredTensor& stack, Index first, Index rows, Index cols) {
        tensors[fmt::format("{}experts.{}.{}.weight", prefix, expert, kind)] =
            transposed(stack.row_range(expert * cols, cols), rows, [first](Index row) { return first + row; });
      };
      add("ffn_gate", gate_up->second, 0, size, hidden_size);
      add("ffn_up", gate_up->second, size, size, hidden_size);
      add("ffn_down", down->second, 0, hidden_size, size);
    }
    tensors.erase(gate_up);
    tensors.erase(down);
  }
}

}  // namespace tarn

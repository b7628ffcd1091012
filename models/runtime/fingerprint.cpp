#include "models/runtime/fingerprint.h"

#include "models/layers/weights.h"

namespace tarn {
namespace {

// In parts, so that the file does not stay in memory beside the loaded weights.
void add_tensor(Checksum& sum, const StoredTensor& tensor) {
  const Index part = ceil_div(4 * kMiB, tensor.row_bytes());
  std::vector<std::byte> made(tensor.generator ? std::min(part, tensor.rows) * tensor.row_bytes() : 0);
  for (Index first = 0; first < tensor.rows; first += part) {
    const Index rows = std::min(part, tensor.rows - first);
    for (Index i = 0; tensor.generator && i < rows; ++i) tensor.row(first + i, &made[i * tensor.row_bytes()]);
    sum.add_all(std::span(tensor.generator ? made.data() : tensor.data + first * tensor.row_bytes(),
                          rows * tensor.row_bytes()));
    tensor.release_rows(first, rows);
  }
}

}  // namespace

Checksum fingerprint(const Checkpoint& checkpoint, const RunnerOptions& model, const EngineOptions& engine) {
  // By name and not by number, since batch jobs keep their fingerprint from one version to the next.
  const auto name_of = [](DType type) { return layout_of(type).name; };
  const ModelConfig& c = checkpoint.config;
  Checksum sum;
  sum.add(c.family->name).add(name_of(engine.key_type)).add(name_of(engine.value_type));
  const Rope rotation = c.rotation.for_context(model.weights.context);
  sum.add_numbers(c.heads, c.num_kv_heads, c.window, c.norm_epsilon).add_all(std::span(rotation.frequencies));
  if (rotation.attention_factor != 1) sum.add_numbers(rotation.attention_factor);
  if (c.query_factor != 1) sum.add_numbers(c.query_factor);
  if (c.logit_cap > 0) sum.add_numbers(c.logit_cap);
  if (c.experts > 0) sum.add_numbers(c.experts_used, c.normalizes_experts);
  const Rope sliding = c.sliding_rotation ? c.sliding_rotation->for_context(model.weights.context) : rotation;
  for (Index layer = 0; layer < c.layers; ++layer) {
    if (c.is_sliding(layer)) sum.add_numbers(layer, sliding.attention_factor).add_all(std::span(sliding.frequencies));
  }
  for (const auto& [name, tensor] : checkpoint.tensors) {
    sum.add(name).add(name_of(loaded_type(checkpoint, name, model.weights.preset)));
    add_tensor(sum, tensor);
  }
  for (const auto& [name, change] : checkpoint.loras) {
    sum.add(name).add(checkpoint.adapters[change.adapter]).add_numbers(change.scale);
    add_tensor(sum, change.down);
    add_tensor(sum, change.up);
  }
  if (model.gpu) sum.add("cuda");
  return sum;
}

}  // namespace tarn

#include "models/runtime/fingerprint.h"

#include <tuple>

#include "core/os/mapped_file.h"
#include "core/os/process.h"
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

// Released batch outputs hold this sum, so its items and their order must stay as they are.
void add_config(Checksum& sum, const ModelConfig& config, Index context) {
  const Rope rope = config.rope.for_context(context);
  sum.add_numbers(config.num_heads, config.num_kv_heads, config.sliding_window, config.rms_norm_eps);
  sum.add_all(std::span(rope.frequencies));
  if (rope.attention_factor != 1) sum.add_numbers(rope.attention_factor);
  if (const AttentionConfig* first = config.first_attention(); first != nullptr && first->q_scale != 1)
    sum.add_numbers(first->q_scale);
  if (config.logit_softcap > 0) sum.add_numbers(config.logit_softcap);
  if (const MoeConfig* first = config.first_moe()) sum.add_numbers(first->num_experts_per_token, first->norm_topk_prob);
  if (config.rope.temperature_scale != 0)
    sum.add("temperature").add_numbers(config.rope.temperature_scale, config.rope.original_context);
  if (const Multipliers& m = config.multipliers; m != Multipliers())
    sum.add("multipliers").add_numbers(m.embedding, m.residual, m.logits);
  const Rope sliding = config.local_rope ? config.local_rope->for_context(context) : rope;
  for (Index i = 0; i < config.num_layers(); ++i) {
    if (config.layers[i].is_sliding())
      sum.add_numbers(i, sliding.attention_factor).add_all(std::span(sliding.frequencies));
  }
}

// The options of a layer's parts that its tensors do not show.
auto options_of(const Activation& a) { return std::tuple(a.linear, a.cubic, a.gain, a.bias, a.offset, a.limit); }
auto options_of(const AttentionConfig& a) { return std::tuple(a.q_scale, a.unscaled_scores, a.v_norm); }
auto options_of(const MoeConfig& moe) { return std::tuple(moe.num_experts_per_token, moe.norm_topk_prob); }

// The architecture and add_config imply that all layers have the options of the first, and the usual RoPE for their
// kind. This adds the exceptions, each with the options that it departs from.
void add_layer_exceptions(Checksum& sum, const ModelConfig& config, Index index) {
  const auto add_if_different = [&](std::string_view what, const auto& own, const auto& usual) {
    if (own == usual) return;
    std::apply([&](auto... values) { sum.add(what).add_numbers(index, values...); }, std::tuple_cat(own, usual));
  };
  const LayerConfig& layer = config.layers[index];
  add_if_different("activation", options_of(layer.activation), options_of(config.layers.front().activation));
  if (layer.moe) add_if_different("moe", options_of(*layer.moe), options_of(*config.first_moe()));
  if (const AttentionConfig* attention = layer.attention()) {
    add_if_different("attention", options_of(*attention), options_of(*config.first_attention()));
    const RopeKind usual = attention->is_sliding && config.local_rope ? RopeKind::kLocal : RopeKind::kGlobal;
    add_if_different("rope", std::tuple(attention->rope), std::tuple(usual));
  }
}

}  // namespace

// Batch jobs resume by this value, so it must stay the same for every model that a release could run. Whatever is
// new goes in only where it differs from what those models have, and types go in by name and not by number.
Checksum fingerprint(const Checkpoint& checkpoint, const RunnerOptions& model, const EngineOptions& engine) {
  const auto name_of = [](DType type) { return layout_of(type).name; };
  const ModelConfig& config = checkpoint.config;
  Checksum sum;
  sum.add(config.architecture).add(name_of(engine.key_type)).add(name_of(engine.value_type));
  add_config(sum, config, model.weights.context);
  for (Index i = 0; i < config.num_layers(); ++i) add_layer_exceptions(sum, config, i);
  for (const auto& [name, tensor] : checkpoint.tensors) {
    sum.add(name).add(name_of(loaded_type(checkpoint, name, model.weights.preset)));
    add_tensor(sum, tensor);
  }
  for (const auto& [name, lora] : checkpoint.loras) {
    sum.add(name).add(checkpoint.adapters[lora.adapter]).add_numbers(lora.scale);
    add_tensor(sum, lora.a);
    add_tensor(sum, lora.b);
  }
  if (model.backend->name() != "cpu") sum.add(model.backend->name());  // released fingerprints do not name the CPU
  return sum;
}

Checksum kv_identity(const Checkpoint& checkpoint, const RunnerOptions& model, const EngineOptions& engine,
                     const Device& device) {
  Checksum sum = fingerprint(checkpoint, model, engine);
  for (const std::string& adapter : checkpoint.adapters) sum.add(adapter);  // an AdapterSet goes by their order
  if (!device.is_host()) sum.add(device.name());
  return sum.add(MappedFile(own_executable()).text());  // another build's arithmetic may differ in the last bit
}

}  // namespace tarn

#include "models/io/gguf/gguf_config.h"

namespace tarn {
namespace {

// Sets keys under a family's name.
struct FamilyHeader {
  void set(std::string_view name, const auto& value) const {
    header.set(fmt::format("{}.{}", family.name, name), value);
  }
  void size(std::string_view name, Index value) const { set(name, static_cast<std::uint32_t>(value)); }
  void real(std::string_view name, double value) const { set(name, static_cast<float>(value)); }

  template <class T>
  void each_layer(std::string_view name, const ModelConfig& config, auto of_layer) const {
    std::vector<T> values(config.layers);
    for (Index layer = 0; layer < config.layers; ++layer) values[layer] = static_cast<T>((config.*of_layer)(layer));
    set(name, values);
  }

  GgufHeader& header;
  const Family& family;
};

void export_rotation(Checkpoint& checkpoint, const FamilyHeader& keys) {
  const RopeConfig& rule = checkpoint.config.rotation;
  const std::optional<RopeConfig>& sliding = checkpoint.config.sliding_rotation;
  if (sliding && (sliding->factor != 1 || !sliding->divisors.empty()))
    throw Error("GGUF has no keys for this model's rotation scaling", "run its folder, and quantize it while loading",
                ErrorCode::kNotExportable);
  keys.real("rope.freq_base", rule.base);
  keys.size("rope.dimension_count", rule.channels);
  if (sliding) keys.real("rope.freq_base_swa", sliding->base);
  if (rule.factor != 1 || rule.yarn) {
    keys.set("rope.scaling.type", std::string_view(rule.yarn ? "yarn" : "linear"));
    keys.real("rope.scaling.factor", rule.factor);
  }
  if (rule.yarn) {
    keys.real("rope.scaling.yarn_beta_fast", rule.yarn->beta_fast);
    keys.real("rope.scaling.yarn_beta_slow", rule.yarn->beta_slow);
    keys.set("rope.scaling.yarn_truncate", rule.yarn->rounds_outwards);
  }
  if (rule.yarn || !rule.long_divisors.empty())
    keys.size("rope.scaling.original_context_length", rule.original_context);
  if (rule.attention_factor != rule.default_attention_factor())
    keys.real("rope.scaling.attn_factor", rule.attention_factor / rule.default_attention_factor());
  for (const auto& [name, list] : {std::pair(rule.long_divisors.empty() ? kDivisors : kShortDivisors, &rule.divisors),
                                   std::pair(kLongDivisors, &rule.long_divisors)}) {
    if (!list->empty()) checkpoint.tensors[name] = checkpoint.hold({list->begin(), list->end()});
  }
}

void export_window(const ModelConfig& c, const FamilyHeader& keys) {
  if (c.window != 0 || c.family->name == "phi3") keys.size("attention.sliding_window", c.window);
  if (c.window == 0) return;
  bool is_usual = !c.family->has_sliding_heads;
  for (Index layer = 0, period = c.family->sliding_period; layer < c.layers; ++layer)
    is_usual = is_usual && c.is_sliding(layer) == (period == 0 || (layer + 1) % period != 0);
  if (!is_usual) keys.each_layer<bool>("attention.sliding_window_pattern", c, &ModelConfig::is_sliding);
}

void export_heads(const ModelConfig& c, const FamilyHeader& keys) {
  keys.size("attention.head_count", c.heads);
  c.sliding_num_kv_heads ? keys.each_layer<std::int32_t>("attention.head_count_kv", c, &ModelConfig::kv_heads_of)
                         : keys.size("attention.head_count_kv", c.num_kv_heads);
  keys.size("attention.key_length", c.head_dim);
  keys.size("attention.value_length", c.head_dim);
  if (!c.sliding_head_dim) return;
  for (const char* name : {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"})
    keys.size(name, *c.sliding_head_dim);
  keys.size("attention.shared_kv_layers", c.num_kv_shared_layers);
  keys.size("embedding_length_per_layer_input", c.layer_input_width);
}

void export_feed_forward(const ModelConfig& c, const FamilyHeader& keys) {
  c.ffn_widths.empty() ? keys.size("feed_forward_length", c.intermediate_size)
                       : keys.each_layer<std::int32_t>("feed_forward_length", c, &ModelConfig::ffn_width_of);
  if (c.family->mixture == MoeKind::kWithGatedDense)
    keys.size("expert_shared_feed_forward_length", c.intermediate_size);
  if (c.experts == 0) return;
  keys.size("expert_count", c.experts);
  keys.size("expert_used_count", c.experts_used);
  keys.size("expert_feed_forward_length", c.expert_width);
  keys.set("expert_weights_norm", c.normalizes_experts);
}

void export_delta_net(const ModelConfig& c, const FamilyHeader& keys) {
  keys.each_layer<bool>("attention.recurrent_layers", c, &ModelConfig::recurs);
  keys.size("ssm.group_count", c.delta.num_key_heads);
  keys.size("ssm.time_step_rank", c.delta.num_value_heads);
  keys.size("ssm.state_size", c.delta.key_head_dim);
  keys.size("ssm.inner_size", c.delta.value_cols());
  keys.size("ssm.conv_kernel", c.delta.conv_kernel_size);
  // How an image's three coordinates share the frequencies. Other readers require it, and text does not depend on it.
  keys.set("rope.dimension_sections", std::vector<std::int32_t>{11, 11, 10, 0});
}

void fold_query_factor(Checkpoint& checkpoint) {
  const auto factor = static_cast<float>(checkpoint.config.query_factor / implied_query_factor(checkpoint.config));
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (name.ends_with(".attn_q_norm.weight"))
      checkpoint.change_vector(tensor, [&](float weight) { return weight * factor; });
  }
}

}  // namespace

void export_config(Checkpoint& checkpoint, GgufHeader& header) {
  const ModelConfig& c = checkpoint.config;
  const FamilyHeader keys = {header, *c.family};
  header.set("general.architecture", c.family->name);
  keys.size("block_count", c.layers);
  keys.size("context_length", c.context);
  keys.size("embedding_length", c.width);
  keys.size("vocab_size", c.vocab_size);
  keys.real("attention.layer_norm_rms_epsilon", c.norm_epsilon);
  if (c.logit_cap > 0) keys.real("final_logit_softcapping", c.logit_cap);
  export_heads(c, keys);
  export_feed_forward(c, keys);
  if (c.family->recurrent_period > 0) export_delta_net(c, keys);
  export_window(c, keys);
  export_rotation(checkpoint, keys);
  fold_query_factor(checkpoint);
}

}  // namespace tarn

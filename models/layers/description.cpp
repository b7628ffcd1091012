#include "models/layers/description.h"

#include <cmath>
#include <numbers>

namespace tarn {
namespace {

// Describes the parts whose tensors have one prefix.
class Describer {
 public:
  Describer(const Checkpoint& checkpoint, TensorSource& source, std::string prefix)
      : tensors_(checkpoint.tensors),
        c_(checkpoint.config),
        family_(*c_.family),
        source_(source),
        prefix_(std::move(prefix)) {}

  Layer layer(Index index) const {
    Layer result = {norm("attn_norm", c_.width), {}, {}, {}, {}, 1};
    if (c_.recurs(index)) {
      result.mixer = recurrence();
      result.mixer_output = recurrence_output();
    } else {
      result.mixer = attention(index);
      result.mixer_output = attention_output(index);
    }
    result.feed_forward = {norm(std::string(family_.ffn_norm), c_.width), feed_forward(c_.ffn_width_of(index)),
                           branch_norm("post_ffw_norm")};
    if (const Index width = c_.layer_input_width; width > 0)
      result.input = {projection("inp_gate", width, c_.width), projection("proj", c_.width, width),
                      branch_norm("post_norm")};
    if (has("layer_output_scale.weight")) {
      for (const float scale : source_.values(prefix_ + "layer_output_scale.weight", 1, 1, {})) result.scale = scale;
    }
    return result;
  }

  // The reference divides the projection by the root of the width, which the norm undoes but for its epsilon.
  LayerEmbedding layer_embedding() const {
    constexpr double kShare = std::numbers::sqrt2 / 2;
    const Index cols = c_.layers * c_.layer_input_width;
    LayerEmbedding result = {source_.table(kLayerEmbedding, c_.vocab_size, cols),
                             static_cast<float>(std::sqrt(c_.layer_input_width) * kShare),
                             projection("per_layer_model_proj", cols, c_.width),
                             norm("per_layer_proj_norm", c_.layer_input_width, kShare)};
    result.norm.epsilon *= static_cast<float>(c_.width);
    return result;
  }

  Norm norm(const std::string& name, Index size, double factor = 1) const {
    return {vector(name + ".weight", size, factor), epsilon()};
  }

 private:
  bool has(std::string_view name) const { return tensors_.contains(prefix_ + std::string(name)); }
  float epsilon() const { return static_cast<float>(c_.norm_epsilon); }

  Floats vector(const std::string& name, Index size, double factor = 1, Alternate part = {}) const {
    std::vector<float> values = source_.values(prefix_ + name, size, 1, part);
    for (float& value : values) value *= static_cast<float>(factor);
    return source_.upload(values);
  }

  Norm branch_norm(const std::string& name) const { return family_.norms_branches ? norm(name, c_.width) : Norm(); }

  Linear linear(const std::string& name, Index rows, Index cols, bool needs_bias = false, Alternate part = {}) const {
    return {source_.matrix(prefix_ + name + ".weight", rows, cols, part),
            needs_bias || has(name + ".bias") ? vector(name + ".bias", rows, 1, part) : Floats()};
  }

  Projection projection(const std::string& name, Index rows, Index cols, bool needs_bias = false,
                        Alternate part = {}) const {
    return {linear(name, rows, cols, needs_bias, part), source_.loras(prefix_ + name + ".weight", part)};
  }

  Attention attention(Index index) const {
    const Index size = c_.head_dim_of(index);
    const Index kv_cols = c_.kv_heads_of(index) * size;
    const bool biased = family_.needs_qkv_bias;
    Attention result = {};
    result.query = projection("attn_q", c_.heads * size, c_.width, biased, {family_.gates_attention ? size : 0, 0});
    if (family_.norms_heads)
      result.query_norm = norm("attn_q_norm", size, family_.norms_values ? std::sqrt(size) : c_.query_factor);
    if (family_.has_sinks) result.sinks = vector("attn_sinks.weight", c_.heads);
    if (!c_.stores(index)) return result;

    result.key = projection("attn_k", kv_cols, c_.width, biased);
    if (has("attn_v.weight") || !family_.norms_values || c_.is_sliding(index))
      result.value = projection("attn_v", kv_cols, c_.width, biased);
    if (family_.norms_heads) result.key_norm = norm("attn_k_norm", size);
    if (family_.norms_values) result.value_norm = {source_.upload(std::vector<float>(size, 1)), epsilon()};
    return result;
  }

  MixerOutput attention_output(Index index) const {
    const Index cols = c_.mixed_width_of(index);
    return {{},
            family_.gates_attention ? projection("attn_q", cols, c_.width, false, {c_.head_dim_of(index), 1})
                                    : Projection(),
            kSigmoid,
            projection("attn_output", c_.width, cols),
            branch_norm("post_attention_norm")};
  }

  GatedDeltaNet recurrence() const {
    const DeltaShape& s = c_.delta;
    return {projection("attn_qkv", s.channels(), c_.width),
            projection("ssm_beta", s.num_value_heads, c_.width),
            projection("ssm_alpha", s.num_value_heads, c_.width),
            {s, source_.upload(source_.values(prefix_ + std::string(kTaps), s.channels(), s.conv_kernel_size, {})),
             vector("ssm_a", s.num_value_heads), vector("ssm_dt.bias", s.num_value_heads)}};
  }

  MixerOutput recurrence_output() const {
    const Index cols = c_.delta.value_cols();
    return {norm("ssm_norm", c_.delta.value_head_dim),
            projection("attn_gate", cols, c_.width),
            kSilu,
            projection("ssm_out", c_.width, cols),
            {}};
  }

  Mlp dense(Index width, const std::string& suffix = "") const {
    return {projection("ffn_gate" + suffix, width, c_.width), projection("ffn_up" + suffix, width, c_.width),
            projection("ffn_down" + suffix, c_.width, width)};
  }

  MoeBlock routed() const {
    MoeBlock result = {linear("ffn_gate_inp", c_.experts, c_.width), {{}, c_.experts_used, c_.normalizes_experts}};
    for (Index i = 0; i < c_.experts; ++i) {
      const std::string name = fmt::format("experts.{}.ffn_", i);
      result.experts.all.push_back({linear(name + "gate", c_.expert_width, c_.width),
                                    linear(name + "up", c_.expert_width, c_.width),
                                    linear(name + "down", c_.width, c_.expert_width)});
    }
    if (family_.mixture == MoeKind::kBesideDense) result.experts.scales = vector("ffn_down_exps.scale", c_.experts);
    source_.prepare(result.experts);
    return result;
  }

  decltype(FeedForward::kind) feed_forward(Index width) const {
    if (c_.experts == 0 || !has(kRouter)) return dense(width);
    if (family_.mixture == MoeKind::kAlone) return routed();
    if (family_.mixture == MoeKind::kWithGatedDense)
      return SharedExpertMoe{routed(), dense(width, "_shexp"), linear("ffn_gate_inp_shexp", 1, c_.width)};
    return ParallelMoe{routed(),
                       dense(width),
                       {vector("ffn_gate_inp.scale", c_.width, 1 / std::sqrt(c_.width)), epsilon()},
                       branch_norm("pre_ffw_norm_2"),
                       branch_norm("post_ffw_norm_2"),
                       branch_norm("post_ffw_norm_1")};
  }

  const TensorMap& tensors_;
  const ModelConfig& c_;
  const Family& family_;
  TensorSource& source_;
  std::string prefix_;
};

}  // namespace

Weights describe_weights(const Checkpoint& checkpoint, TensorSource& source) {
  const ModelConfig& c = checkpoint.config;
  const Describer outside_layers(checkpoint, source, "");
  Weights weights;
  for (Index i = 0; i < c.layers; ++i)
    weights.layers.push_back(Describer(checkpoint, source, fmt::format("blk.{}.", i)).layer(i));
  weights.output_norm = outside_layers.norm("output_norm", c.width);
  weights.output.weights = source.matrix(std::string(checkpoint.output_name()), c.vocab_size, c.width, {});
  if (checkpoint.output_name() != kEmbedding)
    weights.untied_embedding = source.table(kEmbedding, c.vocab_size, c.width);
  if (c.layer_input_width > 0) weights.layer_embedding = outside_layers.layer_embedding();
  return weights;
}

}  // namespace tarn

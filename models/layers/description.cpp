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
        config_(checkpoint.config),
        hidden_size_(config_.hidden_size),
        source_(source),
        prefix_(std::move(prefix)) {}

  Layer describe_layer(const LayerConfig& layer) const {
    Layer result = {stream_norm("attn_norm"), {}, {}, {}, {}, 1};
    if (const GatedDeltaNetConfig* net = layer.delta_net()) {
      result.mixer = delta_net(*net);
      result.mixer_output = delta_net_output(*net);
    } else if (const ShortConvConfig* conv = layer.short_conv()) {
      result.mixer = short_conv(*conv);
      result.mixer_output.out_proj = projection("shortconv.out_proj", hidden_size_, conv->channels);
    } else {
      result.mixer = attention(*layer.attention());
      result.mixer_output = attention_output(layer);
    }
    result.feed_forward = {stream_norm(config_.layout.gguf_ffn_norm), feed_forward(layer),
                           post_norm(layer, "post_ffw_norm")};
    if (const Index size = config_.per_layer_input_size; size > 0)
      result.per_layer_input = {projection("inp_gate", size, hidden_size_), layer.activation,
                                projection("proj", hidden_size_, size), post_norm(layer, "post_norm")};
    if (has("layer_output_scale.weight")) {
      for (const float scale : source_.values(prefix_ + "layer_output_scale.weight", 1, 1, {}))
        result.output_scale = scale;
    }
    return result;
  }

  // transformers divides the projection by sqrt(hidden_size). The norm undoes that but for its epsilon, so the
  // epsilon is scaled instead.
  PerLayerEmbedding per_layer_embedding() const {
    constexpr double kTermWeight = std::numbers::sqrt2 / 2;  // of the table's row, and of the projection
    const Index size = config_.per_layer_input_size;
    const Index cols = config_.num_layers() * size;
    PerLayerEmbedding result = {
        source_.table(kPerLayerEmbedding, config_.vocab_size, cols), static_cast<float>(std::sqrt(size) * kTermWeight),
        projection("per_layer_model_proj", cols, hidden_size_), norm("per_layer_proj_norm", size, kTermWeight)};
    result.norm.epsilon *= static_cast<float>(hidden_size_);
    return result;
  }

  MtpWeights mtp() const {
    MtpWeights result = {norm("nextn.enorm", hidden_size_),
                         norm("nextn.hnorm", hidden_size_),
                         linear("nextn.eh_proj", hidden_size_, 2 * hidden_size_),
                         {},
                         norm("nextn.shared_head_norm", hidden_size_)};
    result.stack.layers.push_back(describe_layer(config_.layers.front()));
    return result;
  }

  // A norm of the residual stream. The stream is kept divided by the residual multiplier, so that no layer has to
  // multiply. RMSNorm undoes that but for its epsilon, so the epsilon is scaled too.
  Norm stream_norm(std::string_view name, double factor = 1) const {
    Norm result = norm(std::string(name), hidden_size_, factor);
    result.epsilon /= static_cast<float>(config_.multipliers.residual * config_.multipliers.residual);
    return result;
  }

 private:
  bool has(std::string_view name) const { return tensors_.contains(prefix_ + std::string(name)); }
  float epsilon() const { return static_cast<float>(config_.rms_norm_eps); }

  Floats vector(const std::string& name, Index size, double factor = 1, InterleavedHalf half = {}) const {
    std::vector<float> values = source_.values(prefix_ + name, size, 1, half);
    for (float& value : values) value *= static_cast<float>(factor);
    return source_.upload(values);
  }

  Norm norm(const std::string& name, Index size, double factor = 1) const {
    return {vector(name + ".weight", size, factor), epsilon()};
  }

  Floats conv_kernel(std::string_view name, Index channels, Index size) const {
    return source_.upload(source_.values(prefix_ + std::string(name), channels, size, {}));
  }

  Norm post_norm(const LayerConfig& layer, const std::string& name) const {
    return layer.post_norms ? norm(name, hidden_size_) : Norm();
  }

  Linear linear(const std::string& name, Index rows, Index cols, bool needs_bias = false,
                InterleavedHalf half = {}) const {
    return {source_.matrix(prefix_ + name + ".weight", rows, cols, half),
            needs_bias || has(name + ".bias") ? vector(name + ".bias", rows, 1, half) : Floats()};
  }

  Projection projection(const std::string& name, Index rows, Index cols, bool needs_bias = false,
                        InterleavedHalf half = {}) const {
    return {linear(name, rows, cols, needs_bias, half), source_.loras(prefix_ + name + ".weight", half)};
  }

  Attention attention(const AttentionConfig& c) const {
    Attention result = {};
    result.q_proj = projection("attn_q", c.q_width(), hidden_size_, c.qkv_bias, {c.gated ? c.head_dim : 0, 0});
    // A norm's weights apply the queries' factor at no cost.
    if (c.qk_norm) result.q_norm = norm("attn_q_norm", c.head_dim, c.query_factor());
    result.query_scaling = {c.qk_norm ? 1 : static_cast<float>(c.query_factor()),
                            static_cast<float>(config_.rope.temperature_scale),
                            std::max<Index>(config_.rope.original_context, 1)};
    if (c.sinks) result.sinks = vector("attn_sinks.weight", c.num_heads);
    if (c.kv_source_layer) return result;

    result.k_proj = projection("attn_k", c.kv_width(), hidden_size_, c.qkv_bias);
    if (!c.k_eq_v) result.v_proj = projection("attn_v", c.kv_width(), hidden_size_, c.qkv_bias);
    if (c.qk_norm) result.k_norm = norm("attn_k_norm", c.head_dim);
    if (c.v_norm) result.v_norm = {source_.upload(std::vector<float>(c.head_dim, 1)), epsilon()};
    return result;
  }

  MixerOutput attention_output(const LayerConfig& layer) const {
    const AttentionConfig& c = *layer.attention();
    return {{},
            c.gated ? projection("attn_q", c.q_width(), hidden_size_, false, {c.head_dim, 1}) : Projection(),
            kSigmoid,
            projection("attn_output", hidden_size_, c.q_width()),
            post_norm(layer, "post_attention_norm")};
  }

  GatedDeltaNet delta_net(const GatedDeltaNetConfig& c) const {
    // Where value heads are grouped, one matrix has the betas and then the alphas of each group in turn.
    const auto gate = [&](const std::string& own_name, Index which) {
      if (!c.groups_value_heads) return projection(own_name, c.num_value_heads, hidden_size_);
      return projection("ssm_ba", c.num_value_heads, hidden_size_, false, {c.group_size(), which});
    };
    return {projection("attn_qkv", c.channels(), hidden_size_),
            gate("ssm_beta", 0),
            gate("ssm_alpha", 1),
            {c, conv_kernel(kConv1d, c.channels(), c.conv_kernel_size), vector("ssm_a", c.num_value_heads),
             vector("ssm_dt.bias", c.num_value_heads)}};
  }

  MixerOutput delta_net_output(const GatedDeltaNetConfig& c) const {
    return {norm("ssm_norm", c.value_head_dim),
            projection("attn_gate", c.value_cols(), hidden_size_),
            kSilu,
            projection("ssm_out", hidden_size_, c.value_cols()),
            {}};
  }

  GatedShortConv short_conv(const ShortConvConfig& c) const {
    return {projection("shortconv.in_proj", c.input_cols(), hidden_size_),
            {c, conv_kernel(kShortConvKernel, c.channels, c.kernel_size)}};
  }

  Mlp mlp(const LayerConfig& layer, const std::string& suffix = "") const {
    const Index size = layer.mlp.value().intermediate_size;
    return {projection("ffn_gate" + suffix, size, hidden_size_), projection("ffn_up" + suffix, size, hidden_size_),
            projection("ffn_down" + suffix, hidden_size_, size), layer.activation};
  }

  MoeBlock moe(const LayerConfig& layer) const {
    const MoeConfig& c = *layer.moe;
    MoeBlock result = {
        linear("ffn_gate_inp", c.num_experts, hidden_size_),
        {.all = {}, .top_k = c.num_experts_per_token, .renormalize = c.norm_topk_prob, .scoring = c.scoring},
        layer.activation};
    for (Index i = 0; i < c.num_experts; ++i) {
      const std::string name = fmt::format("experts.{}.ffn_", i);
      result.experts.all.push_back({linear(name + "gate", c.intermediate_size, hidden_size_),
                                    linear(name + "up", c.intermediate_size, hidden_size_),
                                    linear(name + "down", hidden_size_, c.intermediate_size)});
    }
    if (c.kind == MoeKind::kParallel) result.experts.scales = vector("ffn_down_exps.scale", c.num_experts);
    if (c.scoring == RouterScoring::kSigmoidScores)
      result.experts.selection_bias = vector("exp_probs_b.bias", c.num_experts);
    source_.prepare(result.experts);
    return result;
  }

  decltype(FeedForward::block) feed_forward(const LayerConfig& layer) const {
    if (!layer.moe) return mlp(layer);
    if (layer.moe->kind == MoeKind::kRoutedOnly) return moe(layer);
    if (layer.moe->kind == MoeKind::kSharedExpert)
      return SharedExpertMoe{moe(layer), mlp(layer, "_shexp"), linear("ffn_gate_inp_shexp", 1, hidden_size_)};
    if (layer.moe->kind == MoeKind::kUngatedSharedExpert) return SharedExpertMoe{moe(layer), mlp(layer, "_shexp"), {}};
    return ParallelMoe{moe(layer),
                       mlp(layer),
                       {vector("ffn_gate_inp.scale", hidden_size_, 1 / std::sqrt(hidden_size_)), epsilon()},
                       norm("pre_ffw_norm_2", hidden_size_),
                       norm("post_ffw_norm_2", hidden_size_),
                       norm("post_ffw_norm_1", hidden_size_)};
  }

  const TensorMap& tensors_;
  const ModelConfig& config_;
  Index hidden_size_;
  TensorSource& source_;
  std::string prefix_;
};

}  // namespace

Weights describe_weights(const Checkpoint& checkpoint, TensorSource& source) {
  const ModelConfig& config = checkpoint.config;
  const Describer outside_layers(checkpoint, source, "");
  Weights weights;
  for (Index i = 0; i < config.num_layers(); ++i)
    weights.stack.layers.push_back(Describer(checkpoint, source, layer_prefix(i)).describe_layer(config.layers[i]));
  weights.output_norm = outside_layers.stream_norm(config.layout.gguf_output_norm, config.multipliers.logits);
  weights.output.weights =
      source.matrix(std::string(checkpoint.output_name()), config.vocab_size, config.hidden_size, {});
  if (checkpoint.output_name() != kEmbedding)
    weights.untied_embedding = source.table(kEmbedding, config.vocab_size, config.hidden_size);
  if (config.per_layer_input_size > 0) weights.per_layer_embedding = outside_layers.per_layer_embedding();
  return weights;
}

MtpWeights describe_mtp_weights(const Checkpoint& mtp, TensorSource& source) {
  return Describer(mtp, source, layer_prefix(0)).mtp();
}

}  // namespace tarn

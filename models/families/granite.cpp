#include <cmath>

#include "models/families/family.h"

// Granite 3, and the models of Granite 4 that have no Mamba layers: a Llama, dense or MoE, with constant multipliers.
namespace tarn::granite {
namespace {

constexpr ConfigKey kEmbeddingMultiplier = {"embedding_scale", "embedding_multiplier"};
constexpr ConfigKey kResidualMultiplier = {"residual_scale", "residual_multiplier"};
constexpr ConfigKey kAttentionMultiplier = {"attention.scale", "attention_multiplier"};  // for 1 / sqrt(head_dim)
constexpr ConfigKey kLogitDivisor = {"logit_scale", "logits_scaling"};
constexpr ConfigKey kSharedMlpSize = {keys::kSharedExpertSize.gguf, "shared_intermediate_size"};
constexpr ConfigKey kUsesRope = {.gguf = "rope.scaling.finetuned"};  // despite its name

// In a GGUF, zero stands for a factor that the model does not have.
double read_factor(const ConfigReader& in, ConfigKey key, double gguf_fallback = 1) {
  if (!in.is_gguf()) return in.real(key, 1);
  const double factor = in.real(key, 0);
  return factor == 0 ? gguf_fallback : factor;
}

ModelConfig read_layers(const ConfigReader& in, bool may_have_experts) {
  const bool has_shared_mlp = may_have_experts && in.integer(kSharedMlpSize, 0) > 0;
  ModelConfig config = read_dense_decoder(in, has_shared_mlp ? kSharedMlpSize : keys::kIntermediateSize);
  read_rope(in, config);
  if (may_have_experts) read_moe(in, config, has_shared_mlp ? MoeKind::kUngatedSharedExpert : MoeKind::kRoutedOnly);
  config.multipliers = {read_factor(in, kEmbeddingMultiplier), read_factor(in, kResidualMultiplier),
                        1 / read_factor(in, kLogitDivisor)};
  const double root = std::sqrt(config.head_dim);
  const double q_scale = read_factor(in, kAttentionMultiplier, 1 / root) * root;
  for (LayerConfig& layer : config.layers) layer.attention()->q_scale = q_scale;
  return config;
}

ModelConfig read_with_experts(const ConfigReader& in) { return read_layers(in, /*may_have_experts=*/true); }

// Granite 4 goes by the dense family's name in GGUF, with or without experts, since only that can turn RoPE off.
ModelConfig read(const ConfigReader& in) {
  if (!in.is_gguf_or("granitemoehybrid")) return read_layers(in, /*may_have_experts=*/false);
  ModelConfig config = read_with_experts(in);
  if (in.is_gguf() ? in.flag(kUsesRope, true) : in.text({.hf = "position_embedding_type"}) == "rope") return config;
  for (LayerConfig& layer : config.layers) layer.attention()->rope = RopeKind::kNone;
  return config;
}

void write(const ModelConfig& config, ConfigWriter& out) {
  write_llama_like(config, out);
  out.real(kEmbeddingMultiplier, config.multipliers.embedding);
  out.real(kResidualMultiplier, config.multipliers.residual);
  out.real(kLogitDivisor, 1 / config.multipliers.logits);
  out.real(kAttentionMultiplier, config.first_attention()->q_scale / std::sqrt(config.head_dim));
  out.flag(kUsesRope, config.first_attention()->rope != RopeKind::kNone);
}

constexpr std::string_view kExperts = R"({"num_local_experts": 8, "num_experts_per_tok": 2})";
constexpr std::string_view kHybrid = R"({"num_local_experts": 8, "num_experts_per_tok": 2, "layer_types": ["mamba"],
                                         "shared_intermediate_size": 1024})";

}  // namespace

std::vector<Family> describe() {
  const Family dense = {.name = "granite",
                        .hf_types = {{"granite"}, {"granitemoehybrid", kHybrid}},
                        .read = read,
                        .write = write,
                        .supports_moe = true,
                        .layout = {.gguf_interleaves_qk = true,
                                   .hf_renamings = {{".block_sparse_moe.router.layer.", ".ffn_gate_inp."},
                                                    {".block_sparse_moe.input_linear.", ".ffn_gate_up_exps."},
                                                    {".block_sparse_moe.output_linear.", ".ffn_down_exps."},
                                                    {".shared_mlp.input_linear.", ".ffn_gate_up_shexp."},
                                                    {".shared_mlp.output_linear.", ".ffn_down_shexp."}}}};
  Family moe = dense;
  moe.name = "granitemoe";
  moe.hf_types = {{"granitemoe", kExperts}, {"granitemoeshared"}};
  moe.read = read_with_experts;
  return {dense, moe};
}

}  // namespace tarn::granite

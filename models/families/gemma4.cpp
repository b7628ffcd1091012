#include <algorithm>

#include "models/families/family.h"

// Gemma 4: as Gemma 3, but full attention has larger heads and V has a norm. The small models add per-layer embeddings
// and KV sharing, and the MoE model runs its experts beside the MLP.
namespace tarn::gemma4 {
namespace {

constexpr ConfigKey kSlidingHeadDim = {.gguf = "attention.key_length_swa"};
constexpr ConfigKey kNumKvSharedLayers = {"attention.shared_kv_layers", "num_kv_shared_layers"};
constexpr ConfigKey kPerLayerInputSize = {"embedding_length_per_layer_input", "hidden_size_per_layer_input"};

struct Heads {
  Index num_kv_heads;
  Index head_dim;
};

void set_heads(ModelConfig& config, Heads full, Heads sliding) {
  config.num_kv_heads = full.num_kv_heads;
  config.head_dim = full.head_dim;
  for (LayerConfig& layer : config.layers) {
    const Heads heads = layer.is_sliding() ? sliding : full;
    layer.attention()->num_kv_heads = heads.num_kv_heads;
    layer.attention()->head_dim = heads.head_dim;
  }
}

// The plain keys are those of full attention. The tensors' shapes show whether the layers of a kind agree.
void read_gguf_heads(const ConfigReader& in, ModelConfig& config) {
  Heads full = {config.num_kv_heads, config.head_dim};
  Heads sliding = {config.num_kv_heads, in.integer(kSlidingHeadDim, config.head_dim)};
  const std::vector<Index> listed = in.integers(keys::kNumKvHeads);
  for (Index i = 0; i < std::min(std::ssize(listed), config.num_layers()); ++i) {
    if (listed[i] > 0) (config.layers[i].is_sliding() ? sliding : full).num_kv_heads = listed[i];
  }
  config.listed.num_kv_heads = !listed.empty() && config.first_sliding_attention() != nullptr;
  set_heads(config, full, sliding);
}

// The plain keys are those of the sliding layers. Full attention has keys of its own, or else overrides.
void read_hf_heads(const ConfigReader& in, ModelConfig& config) {
  const Heads sliding = {config.num_kv_heads, config.head_dim};
  Heads full = {in.layer_override(keys::kNumKvHeads.hf, sliding.num_kv_heads),
                in.layer_override(keys::kHeadDim.hf, sliding.head_dim)};
  if (!in.has({.hf = "per_layer_config"})) {
    full.head_dim = in.integer({.hf = "global_head_dim"});
    if (in.flag({.hf = "attention_k_eq_v"}, false))
      full.num_kv_heads = in.integer({.hf = "num_global_key_value_heads"}, full.num_kv_heads);
  }
  config.listed.num_kv_heads = true;
  set_heads(config, full, sliding);
}

// The last layers read the KV cache of the last earlier layer of their kind, and may have MLPs twice as wide.
void read_kv_sharing(const ConfigReader& in, ModelConfig& config) {
  const Index count = in.integer(kNumKvSharedLayers, 0);
  require_sound(count >= 0 && count < config.num_layers(), "the number of shared KV layers", count);
  const bool is_double_wide = in.flag({.hf = "use_double_wide_mlp"}, false);
  if (is_double_wide) config.listed.intermediate_size = true;
  const Index first = config.num_layers() - count;
  for (Index i = first; i < config.num_layers(); ++i) {
    LayerConfig& layer = config.layers[i];
    Index source = first - 1;
    while (source >= 0 && config.layers[source].is_sliding() != layer.is_sliding()) --source;
    require_sound(source >= 0, "the number of shared KV layers", count);
    layer.attention()->kv_source_layer = source;
    if (is_double_wide) config.intermediate_size = layer.mlp->intermediate_size *= 2;
  }
}

ModelConfig read(const ConfigReader& in) {
  ModelConfig config = read_dense_decoder(in);
  read_sliding_window(in, config, {.period = 6});
  if (!in.is_gguf()) config.layers.back().attention()->is_sliding = false;  // whatever layer_types says
  in.is_gguf() ? read_gguf_heads(in, config) : read_hf_heads(in, config);
  read_rope(in, config);
  read_local_rope(in, config);
  read_kv_sharing(in, config);
  if (in.flag({.hf = "enable_moe_block"}, true)) read_moe(in, config, MoeKind::kParallel);
  config.scale_embeddings = true;
  config.logit_softcap = in.real(keys::kLogitSoftcap, 0);
  config.per_layer_input_size = in.integer(kPerLayerInputSize, 0);
  for (LayerConfig& layer : config.layers) {
    layer.activation = kGelu;
    layer.post_norms = true;
    AttentionConfig& attention = *layer.attention();
    attention.qk_norm = attention.v_norm = attention.unscaled_scores = true;
    attention.k_eq_v = !attention.is_sliding;  // unless the layer has a V projection
  }
  return config;
}

void write(const ModelConfig& config, ConfigWriter& out) {
  write_sizes(config, out);
  out.real(keys::kLogitSoftcap, config.logit_softcap);  // even zero, since llama.cpp assumes 30
  const AttentionConfig* sliding = config.first_sliding_attention();
  for (const ConfigKey key : {kSlidingHeadDim, {"attention.value_length_swa"}, {"rope.dimension_count_swa"}})
    out.integer(key, sliding != nullptr ? sliding->head_dim : config.head_dim);
  out.integer(kNumKvSharedLayers, config.num_kv_shared_layers());
  out.integer(kPerLayerInputSize, config.per_layer_input_size);
  write_feed_forward(config, out);
  write_sliding_window(config, out, /*assumed=*/std::nullopt);
}

constexpr std::string_view kDefaults = R"({
    "head_dim": 256, "global_head_dim": 512, "sliding_window": 512, "enable_moe_block": false,
    "tie_word_embeddings": true, "rope_parameters": {
      "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
      "sliding_attention": {"rope_theta": 1e4}}})";
constexpr std::string_view kFixed = R"({"use_sliding_window": true, "sliding_window_pattern": null})";

}  // namespace

std::vector<Family> describe() {
  return {{.name = "gemma4",
           .hf_types = {{"gemma4", kDefaults, kFixed}, {"gemma4_unified", R"({"sliding_window": 1024})"}},
           .read = read,
           .write = write,
           .supports_moe = true,
           .layout = {.hf_renamings = {kKeepPostAttentionNorm}}}};
}

}  // namespace tarn::gemma4

#include "models/families/family.h"

// SmolLM3: a Llama in which every fourth layer has no RoPE (NoPE).
namespace tarn::smollm3 {
namespace {

// llama.cpp assumes it for every model, even if a GGUF lists other layers.
constexpr Index kNopeInterval = 4;

LayerPattern read_rope_layers(const ConfigReader& in, Index num_layers) {
  constexpr ConfigKey kUsesRope = {"attention.rope_pattern", "no_rope_layers"};  // despite that name, 1 means RoPE
  const std::vector<Index> listed = in.integers(kUsesRope);
  if (listed.empty() && !in.has({.hf = kUsesRope.hf}))
    return LayerPattern::all_but_every(in.integer({.hf = "no_rope_layer_interval"}, kNopeInterval));
  require_sound(std::ssize(listed) >= num_layers, "the length of no_rope_layers", listed.size());
  return LayerPattern(std::vector<bool>(listed.begin(), listed.end()));
}

ModelConfig read(const ConfigReader& in) {
  ModelConfig config = read_dense_decoder(in);
  const LayerPattern rope_layers = read_rope_layers(in, config.num_layers());
  std::vector<bool> is_nope(config.num_layers());
  for (Index i = 0; i < config.num_layers(); ++i) {
    is_nope[i] = !rope_layers.includes(i);
    if (is_nope[i]) config.layers[i].attention()->rope = RopeKind::kNone;
  }
  // If a model has a sliding window, it is in the NoPE layers unless the files say otherwise.
  read_sliding_window(in, config, {.hf_layers = LayerPattern(is_nope)});
  read_rope(in, config);
  return config;
}

void write(const ModelConfig& config, ConfigWriter& out) {
  const LayerPattern assumed = LayerPattern::all_but_every(kNopeInterval);
  for (Index i = 0; i < config.num_layers(); ++i) {
    if (assumed.includes(i) != (config.layers[i].attention()->rope != RopeKind::kNone))
      throw Error("other programs would ignore this model's no_rope_layers in a GGUF",
                  "run its folder, and quantize it while loading", ErrorCode::kNotExportable);
  }
  write_llama_like(config, out);
}

}  // namespace

std::vector<Family> describe() {
  return {{.name = "smollm3",
           .hf_types = {{"smollm3", R"({"num_key_value_heads": 4, "rope_theta": 2e6, "tie_word_embeddings": true})"}},
           .read = read,
           .write = write,
           .layout = {.gguf_interleaves_qk = true}}};
}

}  // namespace tarn::smollm3

#include "models/families/family.h"

// Qwen3: a Llama with QK norm, dense or MoE.
namespace tarn::qwen3 {
namespace {

ModelConfig read_dense(const ConfigReader& in) { return with_qk_norm(read_llama_like(in)); }

ModelConfig read_with_experts(const ConfigReader& in) {
  ModelConfig config = read_dense(in);
  read_moe(in, config, MoeKind::kRoutedOnly, read_norm_topk_prob(in));
  return config;
}

}  // namespace

std::vector<Family> describe() {
  return {{.name = "qwen3",
           .hf_types = {{"qwen3", R"({"head_dim": 128, "sliding_window": 4096, "max_window_layers": 28})"}},
           .read = read_dense},
          {.name = "qwen3moe",
           .hf_types = {{"qwen3_moe", R"({"sliding_window": 4096})",
                         R"({"max_window_layers": null, "layer_types": null})"}},
           .read = read_with_experts,
           .supports_moe = true}};
}

}  // namespace tarn::qwen3

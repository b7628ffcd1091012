#include "models/families/family.h"

#include <array>

#include "core/error.h"

namespace tarn {
namespace {

constexpr Family qwen35(std::string_view name, std::string_view other_name, MoeKind mixture) {
  return {.name = name,
          .other_name = other_name,
          .norms_heads = true,
          .gates_attention = true,
          .rotates_in_part = true,
          .mixture = mixture,
          .recurrent_period = 4,
          .ffn_norm = "post_attention_norm",
          .norm_offset = 1,
          .config_defaults = R"({"head_dim": 256, "partial_rotary_factor": 0.25, "norm_topk_prob": true})"};
}

constexpr auto kFamilies = std::to_array<Family>({
    {.name = "llama", .other_name = "mistral", .gguf_interleaves_heads = true},
    {.name = "qwen2", .needs_qkv_bias = true, .config_defaults = R"({"max_window_layers": 28})"},
    {.name = "qwen3", .norms_heads = true, .config_defaults = R"({"max_window_layers": 28})"},
    {.name = "qwen3moe", .other_name = "qwen3_moe", .norms_heads = true, .mixture = MoeKind::kAlone},
    qwen35("qwen35", "qwen3_5", MoeKind::kNone),
    qwen35("qwen35moe", "qwen3_5_moe", MoeKind::kWithGatedDense),
    {.name = "phi3",
     .joins_projections = true,
     .rotates_in_part = true,
     .config_defaults = R"({"use_sliding_window": true, "rms_norm_eps": 1e-5})"},
    {.name = "gemma3",
     .norms_heads = true,
     .norms_branches = true,
     .scales_embedding = true,
     .sliding_period = 6,
     .has_sliding_rotation = true,
     .activation = kGelu,
     .norm_offset = 1,
     .config_defaults = R"({"vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
                            "max_position_embeddings": 131072, "query_pre_attn_scalar": 256, "sliding_window": 4096,
                            "use_sliding_window": true, "rope_theta": 1e6, "tie_word_embeddings": true})"},
    {.name = "gemma4",
     .other_name = "gemma4_unified",
     .norms_heads = true,
     .norms_values = true,
     .norms_branches = true,
     .scales_embedding = true,
     .mixture = MoeKind::kBesideDense,
     .sliding_period = 6,
     .has_sliding_rotation = true,
     .has_sliding_heads = true,
     .activation = kGelu,
     .config_defaults = R"({"head_dim": 256, "global_head_dim": 512,
                            "use_sliding_window": true, "sliding_window": 512, "enable_moe_block": false,
                            "norm_topk_prob": true, "tie_word_embeddings": true})"},
    {.name = "gpt-oss",
     .other_name = "gpt_oss",
     .has_sinks = true,
     .yarn_rounds_outwards = false,
     .mixture = MoeKind::kAlone,
     .transposes_experts = true,
     .sliding_period = 2,
     .activation = kClampedSwiglu,
     .ffn_norm = "post_attention_norm",
     .config_defaults = R"({"head_dim": 64, "use_sliding_window": true, "sliding_window": 128, "rope_theta": 150000,
                            "rms_norm_eps": 1e-5, "norm_topk_prob": true})"},
});

}  // namespace

std::span<const Family> families() { return kFamilies; }

const Family& find_family(std::string_view architecture) {
  const std::string_view name =
      architecture.substr(0, architecture.ends_with("_text") ? architecture.rfind('_') : std::string_view::npos);
  for (const Family& family : kFamilies) {
    if (family.name == name || (!name.empty() && family.other_name == name)) return family;
  }
  throw Error(fmt::format("the architecture '{}' is not supported", architecture),
              fmt::format("use a model of one of these: {}", list_names(kFamilies, &Family::name)));
}

}  // namespace tarn

#include "models/io/gguf/ollama_compat.h"

#include "models/checkpoint/mxfp4.h"
#include "models/checkpoint/rearranged.h"
#include "models/io/gguf/gguf_rules.h"

// How Ollama's files differ from llama.cpp's. The facts are from Ollama's converter in each of its versions, from the
// models of its former engine, and from its layer of compatibility with llama.cpp, up to its commit fb3076099. No key
// names a file's writer, so each rule's condition is something that llama.cpp's converter never writes.
namespace tarn::gguf_rules {
namespace {

using TensorInfo = GgufFile::TensorInfo;
using Kind = Vocabulary::Kind;

constexpr std::string_view kPreTokenizer = "tokenizer.ggml.pre";
constexpr std::string_view kPullAgain = "pull the model again";
constexpr std::string_view kConvertOtherwise = "use its Hugging Face folder, or a GGUF from llama.cpp's converter";

// Gemma 3 has no system role. Its publisher's template puts that text in front of the first turn's.
constexpr const char* kGemma3Template = R"({{- bos_token }}
{%- set has_system = messages[0].role == 'system' %}
{%- for turn in (messages[1:] if has_system else messages) %}
  {{- '<start_of_turn>' + ('model' if turn.role == 'assistant' else turn.role) + '\n' }}
  {%- if has_system and loop.first %}{{ messages[0].content + '\n\n' }}{% endif %}
  {{- turn.content | trim }}{{ '<end_of_turn>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<start_of_turn>model\n' }}{% endif %})";

// Ollama's converter gives every vocabulary both scores and a pre-tokenizer, and no model a name.
bool is_from_converter(const GgufFile& file) {
  return file.has("tokenizer.ggml.scores") && file.has(kPreTokenizer) && file.has("general.file_type") &&
         !file.has("general.name");
}

Condition has_vision() { return any({has_tensor("v.*"), has_tensor("mm.*")}); }

// The converter writes "default" for any pattern that it does not know.
Condition lacks_pre_tokenizer() { return text_is(kPreTokenizer, {"", "default"}); }

Condition is_ollamas_gemma3() {
  return any({is_from_converter, has_vision(), has_key(".mm.tokens_per_image"), has_key(".rope.global.freq_base"),
              has_key(".rope.local.freq_base"), has_key("tokenizer.ggml.add_padding_token"),
              has_key("tokenizer.ggml.add_unknown_token"), unless(has_key(".attention.layer_norm_rms_epsilon"))});
}

// Other publishers' models use Gemma 3's architecture with a window as long as their context.
bool has_short_window(const GgufFile& file) {
  return file.integer(full_key(file, ".attention.sliding_window")) < file.integer(full_key(file, ".context_length"));
}

bool has_context_of_128k(const GgufFile& file) { return file.integer(full_key(file, ".context_length")) >= 131072; }

// Since June 2025 the converter gives these two of Mixtral's each other's names. Up should have the gate's shape.
bool has_up_and_down_swapped(const GgufFile& file) {
  const TensorInfo* up = find_tensor(file, "*.ffn_up_exps.weight");
  const TensorInfo* down = find_tensor(file, "*.ffn_down_exps.weight");
  const TensorInfo* gate = find_tensor(file, "*.ffn_gate_exps.weight");
  return up != nullptr && down != nullptr && gate != nullptr && up->sizes != gate->sizes && down->sizes == gate->sizes;
}

void shorten_vocabulary_to_embedding(GgufFile& file) {
  const TensorInfo* embedding = find_tensor(file, kEmbedding);
  if (embedding == nullptr || embedding->sizes.size() != 2 || !std::in_range<Token>(embedding->sizes[1])) return;
  for (const char* key : {"tokenizer.ggml.tokens", "tokenizer.ggml.scores", "tokenizer.ggml.token_type"})
    file.shorten_list(key, static_cast<Index>(embedding->sizes[1]));
}

void drop_empty_rope_factors(GgufFile& file) {
  std::erase_if(file.tensor_infos(),
                [](const TensorInfo& info) { return info.name.starts_with("rope_factors_") && info.sizes[0] == 0; });
}

void rotate_whole_heads(GgufFile& file) {
  if (const std::optional<double> head_dim = file.real(full_key(file, ".attention.key_length")); head_dim > 0)
    file.set(full_key(file, ".rope.dimension_count"), *head_dim);
}

// There is a factor for each pair of dimensions that RoPE rotates.
void rotate_as_far_as_rope_factors(GgufFile& file) {
  if (const TensorInfo* factors = find_tensor(file, "rope_factors_short.weight"))
    file.set(full_key(file, ".rope.dimension_count"), 2 * static_cast<double>(factors->sizes[0]));
}

// The rows of each expert's gate and up projections alternate. llama.cpp has all of the gate's first.
void separate_gate_from_up(GgufFile& file) {
  for (TensorInfo& info : file.tensor_infos()) {
    if (info.name.find(".ffn_gate_up_exps.") == std::string::npos || info.sizes.size() < 2) continue;
    info.views.emplace_back([name = info.name, group = static_cast<Index>(info.sizes.end()[-2])](StoredTensor stack) {
      if (name.ends_with(".bias") && !is_quantized(stack.type))
        std::tie(stack.rows, stack.cols) = std::pair(stack.rows * stack.cols, 1);
      if (group % 2 != 0 || stack.rows % group != 0)
        throw Error(fmt::format("the tensor {} does not fit the model's sizes", name), std::string(kPullAgain));
      return picked_rows(stack, stack.rows, [group](Index row) { return interleaved_index(row, group); });
    });
  }
}

// Before GGUF had MXFP4, Ollama stored it under a retired type's code, and in OpenAI's order.
void convert_early_mxfp4(GgufFile& file) {
  constexpr std::uint32_t kEarlyCode = 4;
  for (TensorInfo& info : file.tensor_infos()) {
    if (info.type != kEarlyCode) continue;
    info.type = layout_of(DType::kMXFP4).gguf_code;
    info.views.emplace_back(with_rebuilt_mxfp4_blocks);
  }
}

// clang-format off
const std::vector<std::string_view> kConvertedByOllama = {
    "llama", "mistral3", "phi3", "gemma3", "gemma4", "gpt-oss", "lfm2", "lfm2moe",
    "qwen2", "qwen3", "qwen3moe", "qwen3vl", "qwen3vlmoe", "qwen3next", "qwen35", "qwen35moe"};

const std::vector<Rule> kOllamaRules = {
    // Llama, Mistral and Mixtral.
    {{"llama"}, all({lacks_pre_tokenizer(), has_token("<|eot_id|>", 128009)}), {set_key(kPreTokenizer, "llama-bpe")}},
    {{"llama"}, all({is_from_converter, has_tensor("*.attn_q.bias")}),
     {refuse("Ollama's converter has left attn_q.bias in another order than its weights", kConvertOtherwise)}},
    {{"llama"}, is_from_converter, {rotate_whole_heads}},
    {{"llama"}, has_up_and_down_swapped,
     {rename_tensors("*.ffn_up_exps.weight", "*.swapped"),
      rename_tensors("*.ffn_down_exps.weight", "*.ffn_up_exps.weight"),
      rename_tensors("*.swapped", "*.ffn_down_exps.weight")}},

    // Mistral 3 and Ministral 3.
    {{"mistral3"}, all({has_key(".rope.scaling_beta"), unless(has_key(".rope.scaling.type"))}),
     {refuse("this early file of Ollama's lacks the model's YaRN settings (rope.scaling.type)", kPullAgain)}},
    {{"mistral3"}, all({has_key(".rope.scaling.mscale"), unless(number_is(".rope.scaling.mscale", {1}))}),
     {refuse("a rope.scaling.mscale other than 1 is not supported", kConvertOtherwise)}},
    {{"mistral3"}, always,
     {rename_key(".rope.scaling.mscale_all_dim", ".rope.scaling.yarn_log_multiplier"),
      rename_key(".rope.scaling_beta", ".attention.temperature_scale")}},
    {{"mistral3"}, any({is_from_converter, has_vision()}), {rotate_whole_heads}},
    {{"mistral3"}, lacks_pre_tokenizer(), {set_key(kPreTokenizer, "tekken")}},
    {{"mistral3", "gemma3"}, always,
     {rename_key(".rope.scaling.beta_fast", ".rope.scaling.yarn_beta_fast"),
      rename_key(".rope.scaling.beta_slow", ".rope.scaling.yarn_beta_slow")}},

    // Phi-3.
    {{"phi3"}, is_from_converter, {drop_empty_rope_factors, rotate_as_far_as_rope_factors}},

    // Gemma 3. It has no soft cap, but the converter used to write one. The 4B, 12B and 27B scale their RoPE.
    {{"gemma3"}, has_tensor("dense.0.weight"),
     {refuse("this is EmbeddingGemma, which generates no text", "use another model", ErrorCode::kNotAModel)}},
    {{"gemma3"}, all({has_key(".rope.scaling.extrapolation_factor"),
                      unless(number_is(".rope.scaling.extrapolation_factor", {1}))}),
     {refuse("a rope.scaling.extrapolation_factor other than 1 is not supported", "use another model")}},
    {{"gemma3"}, all({is_ollamas_gemma3(), has_short_window,
                      any({has_key(".rope.global.freq_base"), number_is(".block_count", {26})})}),
     {drop_key(".final_logit_softcapping")}},
    {{"gemma3"}, all({is_ollamas_gemma3(), has_short_window,
                      any({has_context_of_128k, number_is(".block_count", {34, 48, 62})})}),
     {default_key(".rope.scaling.factor", 8.0)}},
    {{"gemma3"}, all({is_ollamas_gemma3(), has_token("<start_of_turn>", 105)}),
     {default_key("tokenizer.chat_template", kGemma3Template)}},
    {{"gemma3"}, is_ollamas_gemma3(),
     {rename_key(".rope.global.freq_base", ".rope.freq_base"),
      rename_key(".rope.local.freq_base", ".rope.freq_base_swa"),
      default_key(".rope.freq_base", 1e6),
      default_key(".attention.layer_norm_rms_epsilon", double{1e-6F}),
      default_key("tokenizer.ggml.add_space_prefix", 0.0),
      shorten_vocabulary_to_embedding}},

    // Gemma 4.
    {{"gemma4"}, all({text_is("tokenizer.ggml.model", {"llama"}), has_key("tokenizer.ggml.merges")}),
     {set_key("tokenizer.ggml.model", "gemma4")}},
    {{"gemma4"}, always, {rename_tensors("*.ffn_gate_inp.per_expert_scale", "*.ffn_down_exps.scale")}},

    // gpt-oss.
    {{"gptoss"}, always,
     {rename_architecture("gpt-oss"),
      default_key(".rope.scaling.type", "yarn"),
      drop_zeros({".rope.scaling.original_context_length"}),
      default_key(".rope.scaling.original_context_length", 4096.0),
      set_key(kPreTokenizer, "gpt-4o"),
      rename_tensors("*.attn_out.weight", "*.attn_output.weight"),
      rename_tensors("*.attn_out.bias", "*.attn_output.bias"),
      rename_tensors("*.attn_sinks", "*.attn_sinks.weight"),
      rename_tensors("*.ffn_norm.weight", "*.post_attention_norm.weight"),
      rename_tensors("*_exps", "*_exps.weight"),
      convert_early_mxfp4,
      separate_gate_from_up}},

    // Qwen. The converter calls Qwen3-Next a Qwen3.5, but leaves its value heads in their own order.
    {{"qwen35moe"}, all({has_tensor("*.ssm_ba.weight"), unless(number_is(".ssm.v_head_reordered", {1}))}),
     {rename_architecture("qwen3next"), set_key(kPreTokenizer, "qwen2")}},
    {{"qwen35", "qwen35moe"}, number_is(".ssm.v_head_reordered", {0}),
     {refuse("a Qwen3.5 whose ssm.v_head_reordered is false is not supported", kConvertOtherwise)}},
    {{"qwen3next"}, number_is(".ssm.v_head_reordered", {1}),
     {refuse("a Qwen3-Next whose ssm.v_head_reordered is true is not supported", kConvertOtherwise)}},
    {{"qwen35", "qwen35moe", "qwen3next"}, always, {rename_tensors("*.ssm_dt", "*.ssm_dt.bias")}},
    {{"qwen3moe", "qwen3next"}, always, {rename_key(".norm_top_k_prob", ".expert_weights_norm")}},
    {{"qwen3vl", "qwen3vlmoe"}, lacks_pre_tokenizer(), {set_key(kPreTokenizer, "qwen2")}},

    // LFM2.
    {{"lfm2"}, all({has_tensor("output_norm.weight"), unless(has_tensor("token_embd_norm.weight"))}),
     {rename_tensors("output_norm.weight", "token_embd_norm.weight"),
      set_key(kPreTokenizer, "lfm2"),
      set_key_to_size(".feed_forward_length", "*.ffn_gate.weight", 1)}},

    // Several families. The converter writes a setting that the config lacks as zero, or as an empty text.
    {{"gemma4", "gpt-oss", "qwen3moe", "qwen3vlmoe"}, unless(has_key(".expert_feed_forward_length")),
     {set_key_to_size(".expert_feed_forward_length", "*.ffn_down_exps.weight", 0)}},
    {kConvertedByOllama, text_is(".rope.scaling.type", {"", "default", "mrope"}), {drop_key(".rope.scaling.type")}},
    {kConvertedByOllama, is_from_converter,
     {drop_zeros({".attention.head_count_kv", ".attention.key_length", ".attention.value_length",
                  ".rope.scaling.original_context_length", ".rope.scaling.yarn_beta_fast",
                  ".rope.scaling.yarn_beta_slow"}),
      change_token_kind("<|", "|>", Kind::kUserDefined, Kind::kControl),
      change_token_kind("[PAD", "]", Kind::kUserDefined, Kind::kUnused)}},
    // Vision, audio, and an MTP layer in transformers' layout, of which no key says whether its norms have 1 added.
    {kConvertedByOllama, always, {drop_tensors({"v.*", "mm.*", "a.*", "model.vision_tower.*", "mtp.*"})}},
};
// clang-format on

}  // namespace
}  // namespace tarn::gguf_rules

namespace tarn {

GgufFile open_in_usual_layout(const std::string& path) {
  GgufFile file(path);
  gguf_rules::apply(gguf_rules::kOllamaRules, file);
  return file;
}

}  // namespace tarn

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/portable_math.h"
#include "models/io/common/json_file.h"
#include "models/io/hf/hf_model.h"

// What the keys of config.json mean.
namespace tarn {
namespace {

std::vector<double> numbers_in(const Json& object, std::string_view key) {
  std::vector<double> numbers;
  for (const Json& value : member(object, key)) numbers.push_back(value_as<double>(value, key));
  if (numbers.empty())
    throw Error(fmt::format(R"("{}" is missing or empty)", key), "correct it, or download the model again");
  return numbers;
}

// Llama 3 slows only the pairs that turn just a few times within its original context.
void read_llama3_scaling(const Json& scaling, RopeConfig& rule) {
  const auto few = field<double>(scaling, "low_freq_factor");
  const auto many = field<double>(scaling, "high_freq_factor");
  for (Index pair = 0; pair < rule.channels / 2; ++pair) {
    const double turns = static_cast<double>(rule.original_context) * rule.frequency(pair) / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - few) / (many - few), 0.0, 1.0);
    rule.divisors.push_back(1 / (kept + (1 - kept) / field<double>(scaling, "factor")));
  }
}

void read_scaling(const Json& scaling, const ModelConfig& config, RopeConfig& rule) {
  const auto kind = field<std::string>(scaling, "rope_type", field<std::string>(scaling, "type", "default"));
  const auto original = static_cast<double>(rule.original_context);
  const auto stretch = field<double>(scaling, "factor", static_cast<double>(config.context) / original);
  if (kind == "linear") {
    rule.factor = field<double>(scaling, "factor");
  } else if (kind == "proportional") {
    constexpr double kNeverTurns = 1e30;  // as GGUF has it
    const double turning =
        std::floor(field<double>(scaling, "partial_rotary_factor", 1) * static_cast<double>(rule.channels) / 2);
    for (Index pair = 0; pair < rule.channels / 2; ++pair)
      rule.divisors.push_back(static_cast<double>(pair) < turning ? 1 : kNeverTurns);
    rule.factor = field<double>(scaling, "factor", 1);
  } else if (kind == "llama3") {
    read_llama3_scaling(scaling, rule);
  } else if (kind == "longrope" || kind == "su" || (kind == "yarn" && scaling.contains("long_factor"))) {
    rule.divisors = numbers_in(scaling, "short_factor");
    rule.long_divisors = numbers_in(scaling, "long_factor");
    const double usual = stretch > 1 ? std::sqrt(1 + portable::log(stretch) / portable::log(original)) : 1;
    rule.attention_factor = field<double>(scaling, "attention_factor", usual);
  } else if (kind == "yarn" && member(scaling, "mscale_all_dim").is_null()) {
    rule.factor = stretch;
    rule.yarn = {field<double>(scaling, "beta_fast", 32), field<double>(scaling, "beta_slow", 1),
                 field<bool>(scaling, "truncate", true)};
    rule.attention_factor = field<double>(scaling, "attention_factor", rule.default_attention_factor());
  } else if (kind != "default") {
    throw Error(fmt::format("the rotation scaling '{:.80}' is not supported", kind),
                "use the model's version without it");
  }
}

// Version 5 of transformers moved the base and the scaling under one key, and there under the type of layer.
RopeConfig read_rotation(const Json& json, const ModelConfig& config, bool is_sliding) {
  const Json& all =
      member(json, is_sliding || member(json, "rope_scaling").is_null() ? "rope_parameters" : "rope_scaling");
  const Json& of_type = member(all, is_sliding ? "sliding_attention" : "full_attention");
  const Json& own = of_type.is_null() && !is_sliding ? all : of_type;
  const Index head_dim = config.head_dim_for(is_sliding);
  constexpr std::string_view kPart = "partial_rotary_factor";
  const double part =
      member(own, "rope_type") == "proportional" ? 1 : field<double>(own, kPart, field<double>(json, kPart, 1));
  if (part != 1 && !(config.family->rotates_in_part && part > 0 && part < 1))
    throw Error(fmt::format("a partial_rotary_factor of {} is not supported in this family", part),
                "use another model");

  RopeConfig rule;
  rule.base =
      field<double>(own, "rope_theta", field<double>(json, is_sliding ? "rope_local_base_freq" : "rope_theta", 1e4));
  rule.channels = static_cast<Index>(static_cast<double>(head_dim) * part);
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  rule.original_context = field<Index>(json, kOriginal, field<Index>(own, kOriginal, config.context));
  require_sound(rule.original_context > 1, "the original context", rule.original_context);
  rule.check(head_dim);
  read_scaling(own, config, rule);
  return rule;
}

void read_window(const Json& json, ModelConfig& config) {
  if (!field<bool>(json, "use_sliding_window", member(json, "model_type") == "mistral")) return;
  config.window = field<Index>(json, "sliding_window", 0);
  if (const Json& types = member(json, "layer_types"); !types.is_null()) {
    config.sliding_pattern.clear();
    for (const Json& type : types) config.sliding_pattern.push_back(type == "sliding_attention");
  } else if (config.family->sliding_period > 0) {
    config.sliding_pattern = all_but_every(field<Index>(json, "sliding_window_pattern", config.family->sliding_period));
  } else if (config.experts == 0 && json.contains("max_window_layers")) {
    config.sliding_pattern.assign(std::clamp<Index>(field<Index>(json, "max_window_layers"), 0, kMaxLayers), false);
    config.sliding_pattern.resize(kMaxLayers, true);
  }
}

// Families differ in their names for the same thing. One of them must be there.
Index first_of(const Json& json, std::initializer_list<const char*> keys) {
  const auto* found = std::ranges::find_if(keys, [&](const char* key) { return !member(json, key).is_null(); });
  return field<Index>(json, found == keys.end() ? *keys.begin() : *found);
}

void read_feed_forward(const Json& json, ModelConfig& c) {
  const bool has_shared_expert = c.family->mixture == MoeKind::kWithGatedDense;
  c.intermediate_size = field<Index>(json, has_shared_expert ? "shared_expert_intermediate_size" : "intermediate_size");
  if (field<bool>(json, "use_double_wide_mlp", false) && c.layers <= kMaxLayers && c.intermediate_size < 1 << 29) {
    for (Index layer = 0; layer < c.layers; ++layer)
      c.ffn_widths.push_back(c.intermediate_size * (c.layers - layer <= c.num_kv_shared_layers ? 2 : 1));
  }
  if (c.family->mixture == MoeKind::kNone || !field<bool>(json, "enable_moe_block", true)) return;
  c.experts = first_of(json, {"num_experts", "num_local_experts"});
  c.experts_used = first_of(json, {"num_experts_per_tok", "top_k_experts"});
  c.expert_width = first_of(json, {"moe_intermediate_size", "expert_intermediate_size", "intermediate_size"});
  c.normalizes_experts = field<bool>(json, "norm_topk_prob", false);
}

// The plain keys are those of the sliding layers. The others have theirs apart, or listed layer by layer.
void read_lasting_heads(const Json& json, ModelConfig& c) {
  c.sliding_head_dim = c.head_dim;
  c.sliding_num_kv_heads = c.num_kv_heads;
  const Json& listed = member(json, "per_layer_config");
  if (listed.is_null()) {
    c.head_dim = field<Index>(json, "global_head_dim");
    if (field<bool>(json, "attention_k_eq_v", false))
      c.num_kv_heads = field<Index>(json, "num_global_key_value_heads", c.num_kv_heads);
  } else if (!listed.empty()) {
    c.head_dim = field<Index>(listed.front(), "head_dim", c.head_dim);
    c.num_kv_heads = field<Index>(listed.front(), "num_key_value_heads", c.num_kv_heads);
  }
}

void read_delta_net(const Json& json, ModelConfig& c) {
  c.recurrent_pattern = all_but_every(field<Index>(json, "full_attention_interval", c.family->recurrent_period));
  if (const Json& types = member(json, "layer_types"); !types.is_null()) {
    c.recurrent_pattern.clear();
    for (const Json& type : types) c.recurrent_pattern.push_back(type == "linear_attention");
  }
  c.delta = {field<Index>(json, "linear_num_key_heads"), field<Index>(json, "linear_num_value_heads"),
             field<Index>(json, "linear_key_head_dim"), field<Index>(json, "linear_value_head_dim"),
             field<Index>(json, "linear_conv_kernel_dim")};
}

void refuse_unsupported_options(const Json& json, const Family& family) {
  const std::string usual = family.activation == kGelu ? "gelu_pytorch_tanh" : "silu";
  const auto activation = field<std::string>(json, "hidden_activation", field<std::string>(json, "hidden_act", usual));
  if (activation != usual)
    throw Error(fmt::format("the activation '{:.80}' is not supported", activation),
                fmt::format("use a model with {}", usual));
  for (const char* key : {"attn_logit_softcapping", "use_bidirectional_attention"}) {
    const Json& value = member(json, key);
    if (!value.is_null() && value != false && value != "vision")
      throw Error(fmt::format("{} is not supported", key), "use a model without it");
  }
  for (const auto& [key, fixed] :
       {std::pair("swiglu_limit", family.activation.limit), std::pair("swiglu_alpha", family.activation.linear)}) {
    if (field<float>(json, key, fixed) != fixed)
      throw Error(fmt::format("a {} other than {} is not supported", key, fixed), "use another model");
  }
}

ModelConfig parse_config(const Json& whole) {
  ModelConfig config;
  config.family = &find_family(field<std::string>(whole, "model_type"));
  const Json& quantization = member(whole, "quantization_config");
  const auto method = field<std::string>(quantization, "quant_method", "unnamed");
  if (!quantization.is_null() && !(method == "mxfp4" && config.family->transposes_experts))
    throw Error(fmt::format("the quantization '{:.80}' is not supported", method),
                "use the unquantized model, or a GGUF");
  // A model that also sees images nests these, and leaves out the ones that have their usual values.
  Json json = parse_json(config.family->config_defaults);
  json.update(member(whole, "text_config").is_object() ? whole["text_config"] : whole);
  refuse_unsupported_options(json, *config.family);

  config.layers = field<Index>(json, "num_hidden_layers");
  config.width = field<Index>(json, "hidden_size");
  config.heads = field<Index>(json, "num_attention_heads");
  config.num_kv_heads = field<Index>(json, "num_key_value_heads", config.heads);
  config.head_dim = field<Index>(json, "head_dim", 0);
  config.vocab_size = field<Index>(json, "vocab_size");
  config.context = field<Index>(json, "max_position_embeddings");
  config.norm_epsilon = field<double>(json, "rms_norm_eps", 1e-6);
  if (config.family->norms_heads && json.contains("query_pre_attn_scalar"))
    config.query_factor =
        std::sqrt(static_cast<double>(config.head_dim) / field<double>(json, "query_pre_attn_scalar"));
  config.logit_cap = field<double>(json, "final_logit_softcapping", 0);
  config.layer_input_width = field<Index>(json, "hidden_size_per_layer_input", 0);
  config.num_kv_shared_layers = field<Index>(json, "num_kv_shared_layers", 0);
  read_feed_forward(json, config);
  if (config.family->has_sliding_heads) read_lasting_heads(json, config);
  if (config.family->recurrent_period > 0) read_delta_net(json, config);
  read_window(json, config);
  config.complete();
  config.rotation = read_rotation(json, config, false);
  if (config.family->has_sliding_rotation) config.sliding_rotation = read_rotation(json, config, true);
  return config;
}

}  // namespace

ModelConfig read_hf_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  const Json json = read_json(path);
  return at_place(path.string(), [&] { return parse_config(json); });
}

}  // namespace tarn

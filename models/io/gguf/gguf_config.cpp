#include "models/io/gguf/gguf_config.h"

#include <cmath>

#include "core/strings.h"

namespace tarn {
namespace {

// The keys under a family's name.
struct FamilyKeys {
  std::string key(std::string_view name) const { return fmt::format("{}.{}", family.name, name); }
  Index size(std::string_view name) const { return required(file.integer(key(name)), key(name)); }
  Index size(std::string_view name, Index fallback) const { return file.integer(key(name)).value_or(fallback); }
  double real(std::string_view name, double fallback) const { return file.real(key(name)).value_or(fallback); }
  // Some keys have a value for each layer, or else one for all.
  std::vector<Index> sizes(std::string_view name) const {
    std::vector<Index> all;
    for (const double value : file.has_list(key(name)) ? file.numbers(key(name)) : std::vector<double>()) {
      require_sound(value >= 0 && value < 0x1p31, key(name), value);
      all.push_back(static_cast<Index>(value));
    }
    return all;
  }
  std::string_view scaling() const { return file.text(key("rope.scaling.type")).value_or("linear"); }

  const GgufFile& file;
  const Family& family;
};

RopeConfig read_rotation(const FamilyKeys& keys, const ModelConfig& config, TensorMap& tensors) {
  RopeConfig rule = {keys.real("rope.freq_base", 10000), keys.size("rope.dimension_count", config.head_dim)};
  if (rule.channels != config.head_dim && !keys.family.rotates_in_part)
    throw Error(fmt::format("a {} other than the head size is not supported", keys.key("rope.dimension_count")),
                "use another model");
  const double factor = keys.real("rope.scaling.factor", keys.real("rope.scale_linear", 0));
  if (factor != 0 && (keys.scaling() == "linear" || keys.scaling() == "yarn")) rule.factor = factor;
  rule.original_context = keys.size("rope.scaling.original_context_length", config.context);
  if (keys.scaling() == "yarn")
    rule.yarn = {keys.real("rope.scaling.yarn_beta_fast", 32), keys.real("rope.scaling.yarn_beta_slow", 1),
                 keys.size("rope.scaling.yarn_truncate", keys.family.yarn_rounds_outwards ? 1 : 0) != 0};
  rule.check(config.head_dim);
  rule.attention_factor = rule.default_attention_factor() * keys.real("rope.scaling.attn_factor", 1);
  for (const auto& [name, list] : {std::pair(kDivisors, &rule.divisors), std::pair(kShortDivisors, &rule.divisors),
                                   std::pair(kLongDivisors, &rule.long_divisors)}) {
    const auto entry = tensors.extract(name);
    if (!entry) continue;
    const std::vector<float> values = widen(entry.mapped());
    list->assign(values.begin(), values.end());
  }
  return rule;
}

void read_window(const FamilyKeys& keys, ModelConfig& config) {
  // Microsoft's own files of Phi-3-mini-4k and Phi-3-medium-4k are older than the key.
  const bool is_early_phi = keys.family.name == "phi3" && config.context == 4096 && config.layers >= 32;
  config.window = keys.size("attention.sliding_window", is_early_phi ? 2047 : 0);
  const std::string pattern = keys.key("attention.sliding_window_pattern");
  if (keys.file.has_list(pattern)) {
    const std::vector<double> is_sliding = keys.file.numbers(pattern);
    config.sliding_pattern.assign(is_sliding.begin(), is_sliding.end());
  } else if (const Index period = keys.file.integer(pattern).value_or(keys.family.sliding_period); period != 0) {
    config.sliding_pattern = all_but_every(period);
  }
}

void read_heads(const FamilyKeys& keys, ModelConfig& c) {
  const Index size = c.head_dim = keys.size("attention.key_length", 0);
  if (keys.family.has_sliding_heads) c.sliding_head_dim = keys.size("attention.key_length_swa", size);
  const std::vector<Index> each = keys.sizes("attention.head_count_kv");
  c.num_kv_heads = each.empty() ? keys.size("attention.head_count_kv", c.heads) : each.front();
  // The tensors' shapes show whether the layers of a kind agree.
  for (Index layer = 0; layer < std::ssize(each) && !c.sliding_pattern.empty(); ++layer) {
    if (c.is_sliding(layer) && keys.family.has_sliding_heads) {
      c.sliding_num_kv_heads = each[layer];
    } else if (each[layer] > 0) {
      c.num_kv_heads = each[layer];
    }
  }
}

void read_feed_forward(const FamilyKeys& keys, ModelConfig& c) {
  const bool has_shared_expert = keys.family.mixture == MoeKind::kWithGatedDense;
  const char* width = has_shared_expert ? "expert_shared_feed_forward_length" : "feed_forward_length";
  c.ffn_widths = keys.sizes(width);
  if (c.ffn_widths.empty()) c.intermediate_size = keys.size(width);
  c.experts = keys.size("expert_count", 0);
  if (c.experts == 0) return;
  c.experts_used = keys.size("expert_used_count");
  c.expert_width = keys.size("expert_feed_forward_length");
  c.normalizes_experts = keys.size("expert_weights_norm", 1) != 0;
}

void read_delta_net(const FamilyKeys& keys, ModelConfig& c) {
  const std::vector<Index> listed = keys.sizes("attention.recurrent_layers");
  c.recurrent_pattern = listed.empty()
                            ? all_but_every(keys.size("full_attention_interval", keys.family.recurrent_period))
                            : std::vector<bool>(listed.begin(), listed.end());
  const Index num_value_heads = keys.size("ssm.time_step_rank");
  c.delta = {keys.size("ssm.group_count"), num_value_heads, keys.size("ssm.state_size"),
             keys.size("ssm.inner_size") / std::max<Index>(num_value_heads, 1), keys.size("ssm.conv_kernel")};
}

// Those of the layers at the end that only draft tokens.
void drop_drafting_layers(const FamilyKeys& keys, ModelConfig& c, TensorMap& tensors) {
  const Index count = keys.size("nextn_predict_layers", 0);
  if (count <= 0) return;
  c.layers -= count;
  std::erase_if(tensors, [&](const auto& entry) { return layer_of(entry.first) >= c.layers; });
}

}  // namespace

const Family& read_gguf_family(const GgufFile& file) {
  const FamilyKeys keys = {file, find_family(required(file.text("general.architecture"), "general.architecture"))};
  if (keys.size("expert_count", 0) > 0 && keys.family.mixture == MoeKind::kNone)
    throw Error(fmt::format("a mixture of experts is not supported in the {} family", keys.family.name),
                "use a dense model");
  if (!contains(std::array{"none", "linear", "yarn", "longrope"}, keys.scaling()))
    throw Error(fmt::format("the rotation scaling '{:.80}' is not supported", keys.scaling()),
                "use the model's version without it");
  return keys.family;
}

ModelConfig read_gguf_config(const GgufFile& file, TensorMap& tensors) {
  const FamilyKeys keys = {file, read_gguf_family(file)};
  const auto embedding = tensors.find(kEmbedding);
  if (embedding == tensors.end())
    throw Error(fmt::format("the tensor {} is missing", kEmbedding), "use a file that holds a whole model");

  ModelConfig config;
  config.family = &keys.family;
  config.layers = keys.size("block_count");
  config.width = keys.size("embedding_length");
  config.heads = keys.size("attention.head_count");
  config.vocab_size = embedding->second.rows;
  config.context = keys.size("context_length");
  const std::string epsilon = keys.key("attention.layer_norm_rms_epsilon");
  config.norm_epsilon = required(file.real(epsilon), epsilon);
  config.logit_cap = keys.real("final_logit_softcapping", 0);
  config.layer_input_width = keys.size("embedding_length_per_layer_input", 0);
  config.num_kv_shared_layers = keys.size("attention.shared_kv_layers", 0);
  drop_drafting_layers(keys, config, tensors);
  read_feed_forward(keys, config);
  read_window(keys, config);
  read_heads(keys, config);
  if (keys.family.recurrent_period > 0) read_delta_net(keys, config);
  config.complete();

  if (keys.size("attention.value_length", config.head_dim) != config.head_dim)
    throw Error(fmt::format("a {} other than the head size is not supported", keys.key("attention.value_length")),
                "use another model");
  config.query_factor = implied_query_factor(config);
  config.rotation = read_rotation(keys, config, tensors);
  if (keys.family.has_sliding_rotation) {
    config.sliding_rotation = {keys.real("rope.freq_base_swa", 10000),
                               keys.size("rope.dimension_count_swa", config.head_dim_for(true))};
  }
  return config;
}

double implied_query_factor(const ModelConfig& c) {
  if (c.family->name != "gemma3" || c.layers != 62) return 1;
  return std::sqrt(static_cast<double>(c.head_dim * c.heads) / static_cast<double>(c.width));
}

}  // namespace tarn

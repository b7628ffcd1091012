#include <algorithm>

#include "models/families/family.h"
#include "models/io/hf/hf_model.h"
#include "models/io/hf/hf_rope.h"

// What the keys of config.json mean.
namespace tarn {
namespace {

class HfConfigReader final : public ConfigReader {
 public:
  explicit HfConfigReader(const Json& json) : json_(json) {}

  bool is_gguf() const override { return false; }
  bool has(ConfigKey key) const override { return !member(json_, key.hf).is_null(); }

  Index integer(ConfigKey key, std::optional<Index> fallback = {}) const override {
    return field<Index>(json_, key.hf, fallback);
  }
  double real(ConfigKey key, std::optional<double> fallback = {}) const override {
    return field<double>(json_, key.hf, fallback);
  }
  bool flag(ConfigKey key, bool fallback) const override { return field<bool>(json_, key.hf, fallback); }
  std::string text(ConfigKey key) const override { return field<std::string>(json_, key.hf, ""); }

  std::vector<Index> integers(ConfigKey key) const override {
    if (!member(json_, key.hf).is_array()) return {};
    std::vector<Index> values;
    for (const Json& entry : member(json_, key.hf)) {
      const Index value = values.emplace_back(value_as<Index>(entry, key.hf));
      require_sound(value >= 0 && value < Index{1} << 31, key.hf, value);
    }
    return values;
  }

  std::optional<LayerPattern> layers_of_kind(ConfigKey kind) const override {
    const Json& types = member(json_, "layer_types");
    if (types.is_null()) return {};
    std::vector<bool> entries;
    for (const Json& type : types) entries.push_back(type == std::string(kind.hf));
    return LayerPattern(std::move(entries));
  }

  Index layer_override(std::string_view hf_key, Index fallback) const override {
    const Json& overrides = member(json_, "per_layer_config");
    return overrides.empty() ? fallback : field<Index>(overrides.front(), hf_key, fallback);
  }

  Index vocab_size() const override { return integer(keys::kVocabSize); }

  SlidingWindow sliding_window(const SlidingWindowDefaults& defaults) const override {
    if (!field<bool>(json_, "use_sliding_window", defaults.hf_enabled)) return {};
    return {integer(keys::kSlidingWindow, 0), sliding_layers(defaults)};
  }

  std::optional<MoeConfig> moe(MoeKind kind) const override {
    const MoeConfig moe = {kind, first_of({keys::kNumExperts.hf, "num_local_experts"}),
                           first_of({keys::kNumExpertsPerToken.hf, "top_k_experts"}),
                           first_of({keys::kExpertSize.hf, "expert_intermediate_size", keys::kIntermediateSize.hf}),
                           flag(keys::kNormTopkProb, false)};
    return moe.num_experts == 0 ? std::nullopt : std::optional(moe);
  }

  RopeConfig rope(Index head_dim, Index context, const RopeOptions& options) const override {
    return read_hf_rope(json_, {head_dim, context, /*is_local=*/false, options.allows_partial});
  }

  RopeConfig local_rope(Index head_dim, Index context) const override {
    return read_hf_rope(json_, {head_dim, context, /*is_local=*/true, /*allows_partial=*/false});
  }

 private:
  LayerPattern sliding_layers(const SlidingWindowDefaults& defaults) const {
    if (const std::optional<LayerPattern> listed = layers_of_kind(keys::kSlidingLayers)) return *listed;
    if (defaults.period > 0)
      return LayerPattern::all_but_every(field<Index>(json_, "sliding_window_pattern", defaults.period));
    if (defaults.hf_layers) return *defaults.hf_layers;
    if (!json_.contains("max_window_layers")) return LayerPattern::all();
    std::vector<bool> entries(std::clamp<Index>(field<Index>(json_, "max_window_layers"), 0, kMaxLayers), false);
    entries.resize(kMaxLayers, true);
    return LayerPattern(std::move(entries));
  }

  // Models and versions of transformers differ in their names for the same thing. One of them must be there.
  Index first_of(std::initializer_list<std::string_view> names) const {
    const auto* found = std::ranges::find_if(names, [&](std::string_view name) { return has({.hf = name}); });
    return field<Index>(json_, found == names.end() ? *names.begin() : *found);
  }

  const Json& json_;
};

void refuse_quantization(const Json& whole, const Family& family) {
  const Json& quantization = member(whole, "quantization_config");
  const auto method = field<std::string>(quantization, "quant_method", "unnamed");
  if (!quantization.is_null() && !(method == "mxfp4" && family.layout.hf_transposes_experts))
    throw Error(fmt::format("the quantization '{:.80}' is not supported", method),
                "use the unquantized model, or a GGUF");
}

void refuse_unsupported_options(const Json& json, const Activation& activation) {
  const std::string usual = activation == kGelu ? "gelu_pytorch_tanh" : "silu";
  const auto stated = field<std::string>(json, "hidden_activation", field<std::string>(json, "hidden_act", usual));
  if (stated != usual)
    throw Error(fmt::format("the activation '{:.80}' is not supported", stated),
                fmt::format("use a model with {}", usual));
  for (const char* key : {"attn_logit_softcapping", "use_bidirectional_attention"}) {
    const Json& value = member(json, key);
    if (!value.is_null() && value != false && value != "vision")
      throw Error(fmt::format("{} is not supported", key), "use a model without it");
  }
  for (const auto& [key, fixed] :
       {std::pair("swiglu_limit", activation.limit), std::pair("swiglu_alpha", activation.linear)}) {
    if (field<float>(json, key, fixed) != fixed)
      throw Error(fmt::format("a {} other than {} is not supported", key, fixed), "use another model");
  }
}

ModelConfig parse_config(const Json& whole) {
  const Family& family = find_family(field<std::string>(whole, "model_type"));
  refuse_quantization(whole, family);
  // A multimodal model nests the text model's keys, and leaves out those that have their default values.
  Json json = parse_json(family.hf_defaults);
  json.update(member(whole, "text_config").is_object() ? whole["text_config"] : whole);
  json.erase("");  // the name of every ConfigKey that only GGUF has
  ModelConfig config = family.read_config(HfConfigReader(json));
  refuse_unsupported_options(json, config.layers.front().activation);
  return config;
}

}  // namespace

ModelConfig read_hf_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  const Json json = read_json(path);
  return at_place(path.string(), [&] { return parse_config(json); });
}

}  // namespace tarn

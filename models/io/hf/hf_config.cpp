#include <algorithm>

#include "models/families/family.h"
#include "models/io/hf/hf_model.h"
#include "models/io/hf/hf_rope.h"
#include "models/io/hf/hf_unsupported.h"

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
    if (!field<bool>(json_, "use_sliding_window", false)) return {};
    return {integer(keys::kSlidingWindow, 0), sliding_layers(defaults)};
  }

  std::optional<MoeConfig> moe(MoeKind kind) const override {
    const Index num_experts = first_of({keys::kNumExperts.hf, "num_local_experts"});
    if (num_experts == 0) return {};
    return MoeConfig{kind, num_experts, first_of({keys::kNumExpertsPerToken.hf, "top_k_experts"}),
                     first_of({keys::kExpertSize.hf, "expert_intermediate_size", keys::kIntermediateSize.hf})};
  }

  RopeConfig rope(Index head_dim, Index context, const RopeOptions& options) const override {
    return read_hf_rope(json_, {head_dim, context, /*is_local=*/false, options});
  }

  RopeConfig local_rope(Index head_dim, Index context) const override {
    return read_hf_rope(json_, {head_dim, context, /*is_local=*/true, {}});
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

// The text model's settings as transformers sees them. A multimodal model nests them, perhaps with a model_type of
// their own, and any config may leave out those that have their default values.
Json text_settings(const Json& whole) {
  Json stated = member(whole, "text_config").is_object() ? whole["text_config"] : whole;
  if (member(stated, "rope_parameters").is_null()) stated.erase("rope_parameters");
  const auto outer_name = field<std::string>(whole, "model_type");
  const HfFamily outer = find_hf_family(outer_name);
  const HfFamily inner = find_hf_family(field<std::string>(stated, "model_type", outer_name));
  if (&inner.family != &outer.family && inner.type.name != outer.family.hf_text_type)
    throw Error(fmt::format("a {} text model is not supported within a {} model", inner.type.name, outer.type.name),
                "use another model");
  const std::array types = {&outer.family.hf_types.front(), &outer.type, &inner.type};
  Json json = Json::object();
  for (const HfModelType* type : types) json.update(parse_json(type->defaults));
  json.update(stated);
  for (const HfModelType* type : types) json.merge_patch(parse_json(type->fixed));
  json.erase("");  // the name of every ConfigKey that only GGUF has
  return json;
}

ModelConfig parse_config(const Json& whole) {
  const Family& family = find_hf_family(field<std::string>(whole, "model_type")).family;
  refuse_quantization(whole, family);
  const Json json = text_settings(whole);
  ModelConfig config = family.read_config(HfConfigReader(json));
  constexpr std::string_view kTied = "tie_word_embeddings";
  config.layout.hf_ties_embedding = field<bool>(whole, kTied, field<bool>(json, kTied, false));
  refuse_unsupported_settings(json, config);
  return config;
}

}  // namespace

ModelConfig read_hf_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  const Json json = read_json(path);
  return at_place(path.string(), [&] { return parse_config(json); });
}

}  // namespace tarn

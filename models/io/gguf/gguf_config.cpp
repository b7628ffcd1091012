#include "models/io/gguf/gguf_config.h"

#include "core/log.h"
#include "core/strings.h"
#include "models/checkpoint/mtp.h"

namespace tarn {
namespace {

constexpr ConfigKey kRotaryDim = {"rope.dimension_count"};

std::string full_key(const Family& family, ConfigKey key) { return fmt::format("{}.{}", family.name, key.gguf); }

std::string_view rope_scaling_type(const GgufFile& file, const Family& family) {
  return file.text(full_key(family, {"rope.scaling.type"})).value_or("linear");
}

Error not_the_head_dim(const Family& family, ConfigKey key) {
  return Error(fmt::format("a {} other than the head size is not supported", full_key(family, key)),
               "use another model");
}

class GgufConfigReader final : public ConfigReader {
 public:
  GgufConfigReader(const GgufFile& file, const Family& family, const TensorMap& tensors)
      : file_(file), family_(family), tensors_(tensors) {}

  bool is_gguf() const override { return true; }
  bool has(ConfigKey key) const override { return !key.gguf.empty() && file_.has(name(key)); }

  Index integer(ConfigKey key, std::optional<Index> fallback = {}) const override {
    return required(has(key) ? file_.integer(name(key)) : fallback, name(key));
  }
  double real(ConfigKey key, std::optional<double> fallback = {}) const override {
    return required(has(key) ? file_.real(name(key)) : fallback, name(key));
  }
  bool flag(ConfigKey key, bool fallback) const override { return integer(key, fallback ? 1 : 0) != 0; }
  std::string text(ConfigKey key) const override { return std::string(file_.text(name(key)).value_or("")); }

  std::vector<Index> integers(ConfigKey key) const override {
    if (!file_.has_list(name(key))) return {};
    std::vector<Index> values;
    for (const double value : file_.numbers(name(key))) {
      require_sound(value >= 0 && value < 0x1p31, name(key), value);
      values.push_back(static_cast<Index>(value));
    }
    return values;
  }

  std::optional<LayerPattern> layers_of_kind(ConfigKey kind) const override {
    if (!file_.has_list(name(kind))) return {};
    const std::vector<Index> flags = integers(kind);
    const Index num_layers = integer(keys::kNumLayers) - std::max<Index>(integer(keys::kNumMtpLayers, 0), 0);
    require_sound(std::ssize(flags) >= num_layers, "the length of " + name(kind), flags.size());
    return LayerPattern(std::vector<bool>(flags.begin(), flags.end()));
  }

  Index vocab_size() const override {
    const auto embedding = tensors_.find(kEmbedding);
    if (embedding == tensors_.end())
      throw Error(fmt::format("the tensor {} is missing", kEmbedding), "use a file that holds a whole model");
    return embedding->second.rows;
  }

  // The pattern's key holds either a flag for each layer, or a period.
  SlidingWindow sliding_window(const SlidingWindowDefaults& defaults) const override {
    const Index size = integer(keys::kSlidingWindow, defaults.gguf_size);
    if (const std::optional<LayerPattern> listed = layers_of_kind(keys::kSlidingLayers)) return {size, *listed};
    const Index period = integer(keys::kSlidingLayers, defaults.period);
    return {size, period == 0 ? LayerPattern::all() : LayerPattern::all_but_every(period)};
  }

  std::optional<MoeConfig> moe(MoeKind kind) const override {
    const Index num_experts = integer(keys::kNumExperts, 0);
    if (num_experts == 0) return {};
    const Index size = integer(keys::kExpertSize, 0);  // Mixtral and Granite have it under the MLP's key
    return MoeConfig{kind, num_experts, integer(keys::kNumExpertsPerToken),
                     size != 0 ? size : integer(keys::kIntermediateSize)};
  }

  RopeConfig rope(Index head_dim, Index context, const RopeOptions& options) const override {
    RopeConfig rope = {real({"rope.freq_base"}, 10000), integer(kRotaryDim, head_dim)};
    if (rope.rotary_dim != head_dim && !options.allows_partial) throw not_the_head_dim(family_, kRotaryDim);
    const std::string_view type = rope_scaling_type(file_, family_);
    const double factor = real({"rope.scaling.factor"}, real({"rope.scale_linear"}, 0));
    if (factor != 0 && (type == "linear" || type == "yarn")) rope.factor = factor;
    rope.original_context = integer({"rope.scaling.original_context_length"}, context);
    if (type == "yarn")
      rope.yarn = {real({"rope.scaling.yarn_beta_fast"}, 32), real({"rope.scaling.yarn_beta_slow"}, 1),
                   flag({"rope.scaling.yarn_truncate"}, options.gguf_yarn_truncate)};
    if (options.has_temperature) rope.temperature_scale = real(keys::kTemperatureScale, 0);
    rope.check(head_dim);
    rope.attention_factor = attention_factor(rope);
    rope.freq_factors = values_of(tensors_.contains(kShortRopeFactors) ? kShortRopeFactors : kRopeFactors);
    rope.long_freq_factors = values_of(kLongRopeFactors);
    return rope;
  }

  RopeConfig local_rope(Index head_dim, Index /*context*/) const override {
    return {real({"rope.freq_base_swa"}, 10000), integer({"rope.dimension_count_swa"}, head_dim)};
  }

 private:
  std::string name(ConfigKey key) const { return full_key(family_, key); }

  double attention_factor(const RopeConfig& rope) const {
    const double factor = rope.default_attention_factor() /
                          rope.default_attention_factor(real({"rope.scaling.yarn_log_multiplier"}, 0)) *
                          real({"rope.scaling.attn_factor"}, 1);
    // llama.cpp's converter fills this key from either of two settings that mean different things.
    constexpr ConfigKey kAmbiguous = {"rope.scaling.yarn_attn_factor"};
    if (const double stated = real(kAmbiguous, 1); rope.yarn && stated != 1 && std::abs(stated - factor) > 1e-4)
      log::warn("{} is ignored, as llama.cpp ignores it; the model's safetensors may give better answers",
                name(kAmbiguous));
    return factor;
  }

  // Empty if there is no such tensor.
  std::vector<double> values_of(std::string_view tensor) const {
    const auto found = tensors_.find(tensor);
    if (found == tensors_.end()) return {};
    const std::vector<float> values = dequantize(found->second);
    return {values.begin(), values.end()};
  }

  const GgufFile& file_;
  const Family& family_;
  const TensorMap& tensors_;
};

// Keys that change the arithmetic in any family. Only their values matter, since llama.cpp's model saver writes
// them all.
void refuse_unsupported_keys(const GgufFile& file, const Family& family) {
  const auto refuse_if = [](bool is_used, std::string_view key, std::string_view meaning) {
    if (is_used) throw Error(fmt::format("{} ({}) is not supported", meaning, key), "use a model without it");
  };
  const auto refuse_outside = [&](std::string_view name, Index min, Index max, std::string_view meaning) {
    const std::string key = full_key(family, {name});
    const Index value = file.integer(key).value_or(min);
    refuse_if(value < min || value > max, key, meaning);
  };
  refuse_outside("attention.causal", 1, 1, "bidirectional attention");
  refuse_outside("expert_group_count", 0, 1, "routing within groups of experts");
  refuse_outside("decision.block_count", 0, 0, "a decision head");
  refuse_if(file.has("prism.hadamard.version"), "prism.hadamard", "a Hadamard transform of the weights");
  const std::string sections_key = full_key(family, keys::kMropeSections);
  const std::vector<double> sections = file.numbers(sections_key);
  refuse_if(sections.size() > 3 && sections[3] != 0, sections_key, "M-RoPE with a fourth section");
}

}  // namespace

const Family& read_gguf_family(const GgufFile& file) {
  const Family& family = find_family(required(file.text("general.architecture"), "general.architecture"));
  if (file.integer(full_key(family, keys::kNumExperts)) > 0 && !family.supports_moe)
    throw Error(fmt::format("a mixture of experts is not supported in the {} family", family.name),
                "use a dense model");
  refuse_unsupported_keys(file, family);
  const std::string_view scaling = rope_scaling_type(file, family);
  if (!contains(std::array{"none", "linear", "yarn", "longrope"}, scaling))
    throw Error(fmt::format("the RoPE scaling '{:.80}' is not supported", scaling),
                "use the model's version without it");
  return family;
}

ModelConfig read_gguf_config(const GgufFile& file, TensorMap& tensors) {
  const Family& family = read_gguf_family(file);
  const GgufConfigReader reader(file, family, tensors);
  ModelConfig config = family.read_config(reader);
  if (reader.integer(keys::kValueHeadDim, config.head_dim) != config.head_dim)
    throw not_the_head_dim(family, keys::kValueHeadDim);
  for (const char* name : {kRopeFactors, kShortRopeFactors, kLongRopeFactors}) tensors.erase(name);
  return config;
}

TensorMap take_mtp_tensors(const GgufFile& file, const ModelConfig& config, TensorMap& tensors) {
  const Family& family = find_family(config.architecture);
  TensorMap mtp;
  if (file.integer(full_key(family, keys::kNumMtpLayers)).value_or(0) <= 0) return mtp;
  for (const auto& [name, tensor] : tensors) {
    if (family.supports_mtp && layer_of(name) == config.num_layers()) mtp.emplace(in_layer(0, name), tensor);
  }
  std::erase_if(tensors, [&](const auto& entry) { return layer_of(entry.first) >= config.num_layers(); });
  return mtp;
}

}  // namespace tarn

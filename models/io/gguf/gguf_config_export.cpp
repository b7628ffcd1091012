#include "models/io/gguf/gguf_config.h"

namespace tarn {
namespace {

class GgufConfigWriter final : public ConfigWriter {
 public:
  GgufConfigWriter(Checkpoint& checkpoint, GgufHeader& header) : checkpoint_(checkpoint), header_(header) {}

  void integer(ConfigKey key, Index value) override { set(key, static_cast<std::uint32_t>(value)); }
  void real(ConfigKey key, double value) override { set(key, static_cast<float>(value)); }
  void flag(ConfigKey key, bool value) override { set(key, value); }
  void integers(ConfigKey key, const std::vector<std::int32_t>& values) override { set(key, values); }
  void flags(ConfigKey key, const std::vector<bool>& values) override { set(key, values); }

  void scale_vectors(std::string_view suffix, float factor) override {
    for (auto& [name, tensor] : checkpoint_.tensors) {
      if (name.ends_with(suffix)) checkpoint_.transform_vector(tensor, [&](float weight) { return weight * factor; });
    }
  }

  void write_rope(const RopeConfig& rope, const std::optional<RopeConfig>& local) {
    if (local && (local->factor != 1 || !local->freq_factors.empty()))
      throw Error("GGUF has no keys for this model's RoPE scaling", "run its folder, and quantize it while loading",
                  ErrorCode::kNotExportable);
    real({"rope.freq_base"}, rope.theta);
    integer({"rope.dimension_count"}, rope.rotary_dim);
    if (local) real({"rope.freq_base_swa"}, local->theta);
    if (rope.factor != 1 || rope.yarn) {
      set({"rope.scaling.type"}, std::string_view(rope.yarn ? "yarn" : "linear"));
      real({"rope.scaling.factor"}, rope.factor);
    }
    if (rope.yarn) {
      real({"rope.scaling.yarn_beta_fast"}, rope.yarn->beta_fast);
      real({"rope.scaling.yarn_beta_slow"}, rope.yarn->beta_slow);
      flag({"rope.scaling.yarn_truncate"}, rope.yarn->truncate);
    }
    const bool is_longrope = !rope.long_freq_factors.empty();
    if (rope.temperature_scale != 0) real(keys::kTemperatureScale, rope.temperature_scale);
    if (rope.needs_original_context()) integer({"rope.scaling.original_context_length"}, rope.original_context);
    if (rope.attention_factor != rope.default_attention_factor())
      real({"rope.scaling.attn_factor"}, rope.attention_factor / rope.default_attention_factor());
    add_vector(is_longrope ? kShortRopeFactors : kRopeFactors, rope.freq_factors);
    add_vector(kLongRopeFactors, rope.long_freq_factors);
  }

 private:
  void set(ConfigKey key, const auto& value) {
    header_.set(fmt::format("{}.{}", checkpoint_.config.architecture, key.gguf), value);
  }

  void add_vector(const char* name, const std::vector<double>& values) {
    if (!values.empty()) checkpoint_.tensors[name] = checkpoint_.hold({values.begin(), values.end()});
  }

  Checkpoint& checkpoint_;
  GgufHeader& header_;
};

}  // namespace

void export_config(Checkpoint& checkpoint, GgufHeader& header) {
  ModelConfig config = checkpoint.config;
  header.set("general.architecture", config.architecture);
  GgufConfigWriter writer(checkpoint, header);
  if (checkpoint.mtp) {
    config.layers.push_back(checkpoint.mtp->config.layers.front());  // GGUF counts and lists it as the last layer
    writer.integer(keys::kNumMtpLayers, 1);
  }
  find_family(config.architecture).write(config, writer);
  writer.write_rope(config.rope, config.local_rope);
}

}  // namespace tarn

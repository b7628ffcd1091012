#pragma once

#include <string>

#include "models/checkpoint/config.h"

namespace tarn {

// One setting's names: in GGUF, after "ARCHITECTURE.", and in config.json. A format that lacks it has no name.
struct ConfigKey {
  std::string_view gguf = {};
  std::string_view hf = {};
};

// Which layers are of some kind. It repeats if the model has more layers than it has entries.
class LayerPattern {
 public:
  // Throws if there are none.
  explicit LayerPattern(std::vector<bool> entries);

  static LayerPattern all() { return LayerPattern({true}); }
  static LayerPattern all_but_every(Index period);

  bool includes(Index layer) const { return entries_[layer % std::ssize(entries_)]; }

 private:
  std::vector<bool> entries_;
};

struct SlidingWindow {
  Index size = 0;  // zero for none
  LayerPattern layers = LayerPattern::all();
};

// What holds where a model's files do not say.
struct SlidingWindowDefaults {
  Index period = 0;                            // if not zero, every such layer has full attention
  Index gguf_size = 0;                         // of the window
  std::optional<LayerPattern> hf_layers = {};  // the sliding ones, in place of those from max_window_layers on
};

struct RopeOptions {
  bool allows_partial = false;     // a model may rotate only the first dimensions of a head
  bool gguf_yarn_truncate = true;  // where a GGUF does not say
  bool has_temperature = false;    // a model may have a RopeConfig::temperature_scale
};

// A model's settings, from a GGUF header or a config.json. Every call throws if a value is of the wrong type.
class ConfigReader {
 public:
  virtual ~ConfigReader() = default;

  virtual bool is_gguf() const = 0;
  virtual bool has(ConfigKey key) const = 0;
  // For a setting that any GGUF of the family may have, but that transformers reads in only one model_type.
  bool is_gguf_or(std::string_view model_type) const { return is_gguf() || text({.hf = "model_type"}) == model_type; }

  // Without a fallback, the key must be there.
  virtual Index integer(ConfigKey key, std::optional<Index> fallback = {}) const = 0;
  virtual double real(ConfigKey key, std::optional<double> fallback = {}) const = 0;
  virtual bool flag(ConfigKey key, bool fallback) const = 0;

  // Empty if the key is absent.
  virtual std::string text(ConfigKey key) const = 0;
  // Empty unless the key holds a list. Each is at least 0, and under 2^31.
  virtual std::vector<Index> integers(ConfigKey key) const = 0;

  // From GGUF's list of flags, or the entries of config.json's layer_types that equal `kind.hf`.
  virtual std::optional<LayerPattern> layers_of_kind(ConfigKey kind) const = 0;
  // From the first entry of config.json's per_layer_config, which overrides keys for some layers.
  virtual Index layer_override(std::string_view /*hf_key*/, Index fallback) const { return fallback; }

  // The formats describe these in ways too different for a pair of keys.
  virtual Index vocab_size() const = 0;
  virtual SlidingWindow sliding_window(const SlidingWindowDefaults& defaults) const = 0;
  virtual std::optional<MoeConfig> moe(MoeKind kind) const = 0;
  // The sizes that these two are given have been checked.
  virtual RopeConfig rope(Index head_dim, Index context, const RopeOptions& options) const = 0;
  virtual RopeConfig local_rope(Index head_dim, Index context) const = 0;
};

}  // namespace tarn

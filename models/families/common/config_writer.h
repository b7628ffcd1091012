#pragma once

#include "models/families/common/config_reader.h"

namespace tarn {

// Takes a model's settings for a GGUF header, in the order of the calls. Other programs insist on each key's type.
class ConfigWriter {
 public:
  virtual ~ConfigWriter() = default;

  virtual void integer(ConfigKey key, Index value) = 0;  // as uint32
  virtual void real(ConfigKey key, double value) = 0;    // as float32
  virtual void flag(ConfigKey key, bool value) = 0;
  virtual void integers(ConfigKey key, const std::vector<std::int32_t>& values) = 0;
  virtual void flags(ConfigKey key, const std::vector<bool>& values) = 0;

  // Multiplies the vectors whose names end in `suffix`, for a setting that GGUF has no key for.
  virtual void scale_vectors(std::string_view suffix, float factor) = 0;
};

}  // namespace tarn

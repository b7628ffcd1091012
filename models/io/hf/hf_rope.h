#pragma once

#include "models/families/common/keys.h"
#include "models/io/common/json_file.h"

namespace tarn {

struct HfRopeRequest {
  Index head_dim;
  Index context;
  bool is_local;  // that of the sliding layers
  RopeOptions options;
};

// The RoPE settings in a config.json, in the spelling of any version of transformers.
RopeConfig read_hf_rope(const Json& config, const HfRopeRequest& request);

}  // namespace tarn

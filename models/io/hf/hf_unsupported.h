#pragma once

#include "models/families/family.h"
#include "models/io/common/json_file.h"

// The settings in config.json that change what transformers computes, and that tarn does not have.
namespace tarn {

// `whole` is all of config.json.
void refuse_quantization(const Json& whole, const Family& family);

// `config` has been read from `json`, the text model's settings.
void refuse_unsupported_settings(const Json& json, const ModelConfig& config);

}  // namespace tarn

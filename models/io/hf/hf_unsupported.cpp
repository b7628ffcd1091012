#include "models/io/hf/hf_unsupported.h"

namespace tarn {
namespace {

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
  if (!field<bool>(json, "is_causal", true))
    throw Error("bidirectional attention (is_causal) is not supported", "use a model without it");
  // An override of these two that a family does not read shows in the tensors' shapes.
  for (const Json& overrides : member(json, "per_layer_config")) {
    for (const auto& [key, value] : overrides.items()) {
      if (key != keys::kHeadDim.hf && key != keys::kNumKvHeads.hf)
        throw Error(fmt::format("'{:.80}' in per_layer_config is not supported", key), "use a model without it");
    }
  }
  for (const auto& [key, fixed] :
       {std::pair("swiglu_limit", activation.limit), std::pair("swiglu_alpha", activation.linear)}) {
    if (field<float>(json, key, fixed) != fixed)
      throw Error(fmt::format("a {} other than {} is not supported", key, fixed), "use another model");
  }
}

bool is_of_type(const LayerConfig& layer, std::string_view type) {
  if (layer.attention() != nullptr)
    return type == "full_attention" || type == "sliding_attention" || type == "attention";
  return type == (layer.delta_net() != nullptr ? keys::kDeltaNetLayers.hf : "conv");
}

// A family takes a layer of any type that it does not know for attention.
void check_layer_types(const Json& types, const ModelConfig& config) {
  if (types.is_null()) return;
  for (Index i = 0; i < config.num_layers(); ++i) {
    require_sound(types.is_array() && i < std::ssize(types), "the length of layer_types", types.size());
    if (const auto type = value_as<std::string>(types[i], "layer_types"); !is_of_type(config.layers[i], type))
      throw Error(fmt::format("the layer type '{:.80}' is not supported in the {} family", type, config.architecture),
                  "use a model without it");
  }
}

}  // namespace

void refuse_quantization(const Json& whole, const Family& family) {
  const Json& quantization = member(whole, "quantization_config");
  const auto method = field<std::string>(quantization, "quant_method", "unnamed");
  if (!quantization.is_null() && !(method == "mxfp4" && family.layout.hf_transposes_experts))
    throw Error(fmt::format("the quantization '{:.80}' is not supported", method),
                "use the unquantized model, or a GGUF");
}

void refuse_unsupported_settings(const Json& json, const ModelConfig& config) {
  check_layer_types(member(json, "layer_types"), config);
  refuse_unsupported_options(json, config.layers.front().activation);
}

}  // namespace tarn

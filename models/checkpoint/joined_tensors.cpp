#include "models/checkpoint/joined_tensors.h"

#include "core/strings.h"

namespace tarn {
namespace {

// "blk.3." of any tensor in that layer.
std::string prefix_of(std::string_view name) { return std::string(name.substr(0, name.find('.', 4) + 1)); }

// `rest` is like "ffn_up_exps.bias".
std::vector<TensorPart> expert_parts(const MoeConfig& moe, Index hidden_size, const std::string& prefix,
                                     std::string_view rest) {
  if (rest.ends_with(".scale")) return {};
  const std::string_view joined = rest.substr(0, rest.find("_exps."));
  const auto kinds =
      joined == "ffn_gate_up" ? std::vector<std::string_view>{"ffn_gate", "ffn_up"} : std::vector{joined};
  std::vector<TensorPart> parts;
  for (Index expert = 0; expert < moe.num_experts; ++expert) {
    for (const std::string_view kind : kinds) {
      parts.push_back({fmt::format("{}experts.{}.{}{}", prefix, expert, kind, rest.substr(rest.find('.'))),
                       kind == "ffn_down" ? hidden_size : moe.intermediate_size});
    }
  }
  return parts;
}

// Qwen3-Next's input projection has, for each key head in turn, its queries, its keys, and the values and then the
// gates of its value heads.
std::vector<TensorPart> delta_net_input_parts(const GatedDeltaNetConfig& net, const std::string& prefix) {
  const Index keys = net.key_head_dim;
  const Index values = net.group_size() * net.value_head_dim;
  const auto place = [=](Index row, Index offset, Index size) {
    return row / size * 2 * (keys + values) + offset + row % size;
  };
  const auto qkv = [=, key_cols = net.key_cols()](Index row) {
    return row < 2 * key_cols ? place(row % key_cols, row / key_cols * keys, keys)
                              : place(row - 2 * key_cols, 2 * keys, values);
  };
  return {{prefix + "attn_qkv.weight", net.channels(), qkv},
          {prefix + "attn_gate.weight", net.value_cols(),
           [=](Index row) { return place(row, 2 * keys + values, values); }}};
}

std::vector<TensorPart> mlp_parts(const ModelConfig& config, const LayerConfig& layer, const std::string& prefix,
                                  std::string_view rest) {
  const auto gate_and_up = [&](const std::string& ending) -> std::vector<TensorPart> {
    const Index rows = layer.mlp->intermediate_size;
    return {{prefix + "ffn_gate" + ending, rows}, {prefix + "ffn_up" + ending, rows}};
  };
  if (config.layout.fused_projections && rest == "ffn_up.weight") return gate_and_up(".weight");
  // Granite 4 stores its MLP as a shared expert, even where there are no others.
  if (rest == "ffn_gate_up_shexp.weight") return gate_and_up(layer.moe ? "_shexp.weight" : ".weight");
  if (rest == "ffn_down_shexp.weight" && !layer.moe) return {{prefix + "ffn_down.weight", config.hidden_size}};
  return {};
}

// Empty if the tensor is not a joined one.
std::vector<TensorPart> parts_in_layer(const ModelConfig& config, const LayerConfig& layer, std::string_view name) {
  const std::string prefix = prefix_of(name);
  const std::string_view rest = name.substr(prefix.size());
  const AttentionConfig* attention = layer.attention();
  const GatedDeltaNetConfig* net = layer.delta_net();
  if (attention != nullptr && (rest == "attn_qkv.weight" || rest == "attn_qkv.bias")) {
    const std::string ending(rest.substr(rest.find('.')));
    return {{prefix + "attn_q" + ending, attention->q_width() * (attention->gated ? 2 : 1)},
            {prefix + "attn_k" + ending, attention->kv_width()},
            {prefix + "attn_v" + ending, attention->kv_width()}};
  }
  if (net != nullptr && net->groups_value_heads && rest == "ssm_in.weight") return delta_net_input_parts(*net, prefix);
  if (net != nullptr && rest == "attn_qkv_gate.weight")
    return {{prefix + "attn_qkv.weight", net->channels()}, {prefix + "attn_gate.weight", net->value_cols()}};
  if (net != nullptr && rest == "ssm_beta_alpha.weight")
    return {{prefix + "ssm_beta.weight", net->num_value_heads}, {prefix + "ssm_alpha.weight", net->num_value_heads}};
  if (layer.moe && rest.find("_exps.") != std::string::npos)
    return expert_parts(*layer.moe, config.hidden_size, prefix, rest);
  return layer.mlp ? mlp_parts(config, layer, prefix, rest) : std::vector<TensorPart>();
}

// Files store the experts' biases as a matrix, and the shared expert's gate as a vector. Each is used as the other.
StoredTensor reshaped(std::string_view name, StoredTensor tensor) {
  const Index values = tensor.rows * tensor.cols;
  if (tensor.generator || is_quantized(tensor.type)) return tensor;
  if (name.ends_with("_exps.bias")) std::tie(tensor.rows, tensor.cols) = std::pair(values, 1);
  if (name.ends_with(kSharedExpertGate)) std::tie(tensor.rows, tensor.cols) = std::pair(1, values);
  return tensor;
}

}  // namespace

std::vector<TensorPart> parts_of(const ModelConfig& config, std::string_view name, Index own_rows) {
  const LayerConfig* layer = layer_config_of(config, name);
  std::vector<TensorPart> parts = layer != nullptr ? parts_in_layer(config, *layer, name) : std::vector<TensorPart>();
  if (parts.empty()) parts.push_back({std::string(name), own_rows});
  return parts;
}

std::string joined_name(const ModelConfig& config, std::string_view part) {
  const std::string prefix = prefix_of(part);
  if (part.substr(prefix.size()).starts_with("experts."))
    return prefix + replace_all(part.substr(part.find("ffn_")), ".", "_exps.");
  for (const std::string& name : {prefix + "attn_qkv.weight", prefix + "ffn_up.weight"}) {
    if (config.layout.fused_projections && std::ranges::count(parts_of(config, name), part, &TensorPart::name) > 0)
      return name;
  }
  return std::string(part);
}

bool is_unused_kv(const ModelConfig& config, std::string_view name) {
  const LayerConfig* layer = layer_config_of(config, name);
  return layer != nullptr && layer->shares_kv() &&
         (name.find(".attn_k") != std::string::npos || name.find(".attn_v") != std::string::npos);
}

void split_joined_tensors(Checkpoint& checkpoint) {
  for (const auto& [name, stored] : std::exchange(checkpoint.tensors, {})) {
    const StoredTensor tensor = reshaped(name, stored);
    const std::vector<TensorPart> parts = parts_of(checkpoint.config, name, tensor.rows);
    Index rows = 0;
    for (const TensorPart& part : parts) rows += part.rows;
    if (rows != tensor.rows) {
      throw Error(fmt::format("the tensor {} has {} rows, but the model's sizes call for {}", name, tensor.rows, rows),
                  "download or convert the model again");
    }
    for (Index first = 0; const TensorPart& part : parts) {
      if (!is_unused_kv(checkpoint.config, part.name) &&
          !checkpoint.tensors.emplace(part.name, part.view_in(tensor, first)).second)
        throw Error(fmt::format("the tensor {} occurs twice", part.name), "download or convert the model again");
      first += part.rows;
    }
  }
}

}  // namespace tarn

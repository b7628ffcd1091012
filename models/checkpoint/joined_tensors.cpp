#include "models/checkpoint/joined_tensors.h"

#include "core/strings.h"

namespace tarn {
namespace {

// "blk.3." of any tensor in that layer.
std::string block_prefix(std::string_view name) { return std::string(name.substr(0, name.find('.', 4) + 1)); }

// `rest` is like "ffn_up_exps.bias".
std::vector<TensorPart> expert_parts(const ModelConfig& c, const std::string& block, std::string_view rest) {
  const size_t at = rest.find("_exps.");
  if (at == std::string::npos || rest.ends_with(".scale")) return {};
  const std::string_view joined = rest.substr(0, at);
  const auto kinds =
      joined == "ffn_gate_up" ? std::vector<std::string_view>{"ffn_gate", "ffn_up"} : std::vector{joined};
  std::vector<TensorPart> parts;
  for (Index expert = 0; expert < c.experts; ++expert) {
    for (const std::string_view kind : kinds) {
      parts.push_back({fmt::format("{}experts.{}.{}{}", block, expert, kind, rest.substr(rest.find('.'))),
                       kind == "ffn_down" ? c.width : c.expert_width});
    }
  }
  return parts;
}

// Files have these two in another shape than their use.
StoredTensor reshaped(std::string_view name, StoredTensor tensor) {
  const Index values = tensor.rows * tensor.cols;
  if (tensor.generator || is_quantized(tensor.type)) return tensor;
  if (name.ends_with("_exps.bias")) std::tie(tensor.rows, tensor.cols) = std::pair(values, 1);
  if (name.ends_with(kDenseGate)) std::tie(tensor.rows, tensor.cols) = std::pair(1, values);
  return tensor;
}

}  // namespace

std::vector<TensorPart> parts_of(const ModelConfig& c, std::string_view name, Index own_rows) {
  const TensorPart whole = {std::string(name), own_rows};
  const std::optional<Index> layer = layer_of(name);
  if (!layer) return {whole};
  const std::string block = block_prefix(name);
  const std::string_view rest = name.substr(block.size());
  if (rest == "attn_qkv.weight" && !c.recurs(*layer)) {
    const Index kv_rows = c.kv_heads_of(*layer) * c.head_dim_of(*layer);
    return {{block + "attn_q.weight", c.mixed_width_of(*layer) * (c.family->gates_attention ? 2 : 1)},
            {block + "attn_k.weight", kv_rows},
            {block + "attn_v.weight", kv_rows}};
  }
  if (c.family->joins_projections && rest == "ffn_up.weight")
    return {{block + "ffn_gate.weight", c.intermediate_size}, {block + "ffn_up.weight", c.intermediate_size}};
  if (rest == "attn_qkv_gate.weight")
    return {{block + "attn_qkv.weight", c.delta.channels()}, {block + "attn_gate.weight", c.delta.value_cols()}};
  if (rest == "ssm_beta_alpha.weight")
    return {{block + "ssm_beta.weight", c.delta.num_value_heads},
            {block + "ssm_alpha.weight", c.delta.num_value_heads}};
  const std::vector<TensorPart> experts = expert_parts(c, block, rest);
  return experts.empty() ? std::vector{whole} : experts;
}

std::string joined_name(const ModelConfig& config, std::string_view part) {
  const std::string block = block_prefix(part);
  if (part.substr(block.size()).starts_with("experts."))
    return block + replace_all(part.substr(part.find("ffn_")), ".", "_exps.");
  for (const std::string& name : {block + "attn_qkv.weight", block + "ffn_up.weight"}) {
    if (config.family->joins_projections && std::ranges::count(parts_of(config, name), part, &TensorPart::name) > 0)
      return name;
  }
  return std::string(part);
}

bool is_left_over(const ModelConfig& config, std::string_view name) {
  const bool is_borrowing =
      layer_of(name) >= config.layers - config.num_kv_shared_layers && layer_of(name) < config.layers;
  return is_borrowing && (name.find(".attn_k") != std::string::npos || name.find(".attn_v") != std::string::npos);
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
      if (!is_left_over(checkpoint.config, part.name) &&
          !checkpoint.tensors.emplace(part.name, tensor.row_range(first, part.rows)).second)
        throw Error(fmt::format("the tensor {} occurs twice", part.name), "download or convert the model again");
      first += part.rows;
    }
  }
}

}  // namespace tarn

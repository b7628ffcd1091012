#include "models/layers/layer_stack.h"

#include "models/layers/layer_forward.h"

namespace tarn {

// The tensors of a forward pass that outlive a graph segment, and so are allocated outside all of them.
struct LayerStack::Pass {
  // Layers differ in their heads, so each views the start of `queries` and `attn_output` as rows of its own width.
  Tensor for_layer(const Floats& buffer, Index layer) const {
    const Index width = config.layers[layer].attn_output_width();
    return {buffer.data(), buffer.rows(), width, width};
  }
  Tensor per_layer_input(Index layer) const {
    return Tensor(per_layer_inputs).col_range(layer * config.per_layer_input_size, config.per_layer_input_size);
  }
  Tensor cos_sin_for(RopeKind kind) const {
    if (kind == RopeKind::kNone) return {};
    return kind == RopeKind::kLocal ? local_cos_sin : cos_sin;
  }

  const ModelConfig& config;
  const Batch& batch;
  Floats x;  // the residual stream
  Floats queries;
  Floats attn_output;
  Floats cos_sin;  // RoPE's table for each row's position
  Floats local_cos_sin;
  Floats per_layer_inputs;
  Floats lora_mask;
};

Floats LayerStack::forward(const Batch& batch, Embed embed, FunctionRef<void(Index layer)> before_layer) const {
  Floats outputs;
  ops_.step(batch, [&](Index rows) { outputs = run_step(batch, rows, embed, before_layer); });
  return outputs;
}

Floats LayerStack::run_step(const Batch& batch, Index rows, Embed embed,
                            FunctionRef<void(Index layer)> before_layer) const {
  const Index num_layers = config_.num_layers();
  const Index attn_width = config_.max_attn_output_width();
  const Pass pass = {config_,
                     batch,
                     ops_.temporary(rows, config_.hidden_size),
                     ops_.temporary(rows, attn_width),
                     ops_.temporary(rows, attn_width),
                     ops_.temporary(rows, weights_.rope.rotary_dim()),
                     ops_.temporary(rows, weights_.local_rope.rotary_dim()),
                     ops_.temporary(rows, num_layers * config_.per_layer_input_size),
                     ops_.temporary(rows, num_adapters_)};
  ops_.rope_table(batch, weights_.rope, pass.cos_sin);
  if (config_.local_rope) ops_.rope_table(batch, weights_.local_rope, pass.local_cos_sin);
  if (num_adapters_ > 0) ops_.build_lora_mask(batch, pass.lora_mask);
  embed({pass.x, pass.per_layer_inputs, pass.lora_mask});
  const Index outputs = std::ssize(batch.output_rows);
  if (first_kv_shared_layer_ == num_layers || outputs == 0 || outputs == rows || !ops_.can_run_row_subset())
    return run_layers(pass, 0, num_layers, before_layer);

  // KV-shared layers write no cache, so only the output rows need to go through them.
  batch.copy_outputs_to(output_batch_);
  const Pass rest = {config_,
                     output_batch_,
                     run_layers(pass, 0, first_kv_shared_layer_, before_layer),
                     ops_.temporary(outputs, attn_width),
                     ops_.temporary(outputs, attn_width),
                     gather(pass.cos_sin, batch),
                     gather(pass.local_cos_sin, batch),
                     gather(pass.per_layer_inputs, batch),
                     gather(pass.lora_mask, batch)};
  return run_layers(rest, first_kv_shared_layer_, num_layers, before_layer);
}

// Returns the residual stream of the output rows.
Floats LayerStack::run_layers(const Pass& pass, Index first, Index end,
                              FunctionRef<void(Index layer)> before_layer) const {
  const LayerForward layer_forward(ops_, pass.lora_mask);
  for (Index i = first; i < end; ++i) {
    before_layer(i);
    ops_.graph_segment(i, [&] {
      if (i > first)
        layer_forward.finish_layer(weights_.layers[i - 1], pass.for_layer(pass.attn_output, i - 1),
                                   pass.per_layer_input(i - 1), pass.x);
      start_layer(i, pass);
    });
    const bool is_cache_complete = i + 1 == first_kv_shared_layer_;
    if (is_cache_complete && pass.batch.output_rows.empty()) return {};
    if (config_.layers[i].attention() != nullptr) attend(i, pass);
  }
  return finish_outputs(end - 1, pass);
}

// Up to attention, or through any other mixer.
void LayerStack::start_layer(Index index, const Pass& pass) const {
  const Layer& layer = weights_.layers[index];
  const LayerForward layer_forward(ops_, pass.lora_mask);
  const Floats normed = ops_.rms_norm(pass.x, layer.mixer_norm);
  if (const auto* net = std::get_if<GatedDeltaNet>(&layer.mixer)) {
    return ops_.gated_delta_rule(layer_forward.project(normed, net->qkv_proj, net->beta_proj, net->alpha_proj),
                                 net->rule, pass.batch, pass.for_layer(pass.attn_output, index));
  }
  if (const auto* mixer = std::get_if<GatedShortConv>(&layer.mixer)) {
    return ops_.gated_short_conv(layer_forward.project(normed, mixer->in_proj), mixer->conv, pass.batch,
                                 pass.for_layer(pass.attn_output, index));
  }
  const auto& attention = std::get<Attention>(layer.mixer);
  const Tensor queries = pass.for_layer(pass.queries, index);
  const Attention& source = kv_source_of(index);
  const Tensor cos_sin = pass.cos_sin_for(config_.layers[index].attention()->rope);
  ops_.rope_and_cache_kv(layer_forward.project(normed, attention.q_proj, attention.k_proj, attention.v_proj),
                         {attention.q_norm, attention.k_norm, attention.v_norm, cos_sin, source.key_transform},
                         pass.batch, source.cache_layer, queries);
  if (!attention.query_scaling.is_identity()) ops_.scale_queries(pass.batch, attention.query_scaling, queries);
}

void LayerStack::attend(Index index, const Pass& pass) const {
  ops_.attention(pass.for_layer(pass.queries, index), std::get<Attention>(weights_.layers[index].mixer).sinks,
                 pass.batch, kv_source_of(index).cache_layer, pass.for_layer(pass.attn_output, index));
}

// Only the output rows need the rest of the last layer.
Floats LayerStack::finish_outputs(Index last, const Pass& pass) const {
  Floats outputs = gather(pass.x, pass.batch);
  const Floats attn_output = gather(pass.for_layer(pass.attn_output, last), pass.batch);
  const Floats per_layer_input = gather(pass.per_layer_input(last), pass.batch);
  const Floats lora_mask = gather(pass.lora_mask, pass.batch);
  ops_.graph_segment(config_.num_layers(), [&] {
    LayerForward(ops_, lora_mask).finish_layer(weights_.layers[last], attn_output, per_layer_input, outputs);
  });
  return outputs;
}

Floats LayerStack::gather(Tensor all, const Batch& batch) const {
  return all.cols == 0 ? Floats() : ops_.gather_outputs(all, batch);
}

// The attention whose KV cache this layer reads, which is usually its own.
const Attention& LayerStack::kv_source_of(Index index) const {
  const Index source = config_.layers[index].attention()->kv_source_layer.value_or(index);
  return std::get<Attention>(weights_.layers[source].mixer);
}

}  // namespace tarn

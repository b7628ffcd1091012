#include "models/layers/decoder.h"

#include <cmath>

namespace tarn {

// What crosses the edges of pieces.
struct Decoder::Pass {
  // Layers differ in their heads, so each takes the start of these two as rows of its own width.
  Tensor for_layer(const Floats& buffer, Index layer) const {
    return {buffer.data(), buffer.rows(), config.mixed_width_of(layer), config.mixed_width_of(layer)};
  }
  Tensor input_of(Index layer) const {
    return Tensor(layer_inputs).col_range(layer * config.layer_input_width, config.layer_input_width);
  }

  const ModelConfig& config;
  const Batch& batch;
  Floats x;  // the residual stream
  Floats queries;
  Floats mixed;
  Floats rotation;
  Floats sliding_rotation;
  Floats layer_inputs;
  Floats lora_mask;
};

Floats Decoder::forward(const Batch& batch, FunctionRef<void(Index layer)> before_layer) const {
  Floats outputs;
  ops_.step(batch, [&](Index rows) { outputs = run_step(batch, rows, before_layer); });
  return outputs;
}

Floats Decoder::run_step(const Batch& batch, Index rows, FunctionRef<void(Index layer)> before_layer) const {
  const Pass pass = {config_,
                     batch,
                     ops_.temporary(rows, config_.width),
                     ops_.temporary(rows, config_.widest_mixed()),
                     ops_.temporary(rows, config_.widest_mixed()),
                     ops_.temporary(rows, weights_.rotation.rotary_dim()),
                     ops_.temporary(rows, weights_.sliding_rotation.rotary_dim()),
                     ops_.temporary(rows, config_.layers * config_.layer_input_width),
                     ops_.temporary(rows, adapters_)};
  embed(pass);
  const Index outputs = std::ssize(batch.output_rows);
  if (config_.num_kv_shared_layers == 0 || outputs == 0 || outputs == rows || !ops_.can_run_row_subset())
    return run_layers(pass, 0, config_.layers, before_layer);

  // The layers that store nothing matter to the output rows alone.
  const Index storing = config_.layers - config_.num_kv_shared_layers;
  batch.copy_outputs_to(narrowed_);
  const Pass rest = {config_,
                     narrowed_,
                     run_layers(pass, 0, storing, before_layer),
                     ops_.temporary(outputs, config_.widest_mixed()),
                     ops_.temporary(outputs, config_.widest_mixed()),
                     gather(pass.rotation, batch),
                     gather(pass.sliding_rotation, batch),
                     gather(pass.layer_inputs, batch),
                     gather(pass.lora_mask, batch)};
  return run_layers(rest, storing, config_.layers, before_layer);
}

// Returns the stream of the output rows.
Floats Decoder::run_layers(const Pass& pass, Index first, Index end,
                           FunctionRef<void(Index layer)> before_layer) const {
  const LayerForward branches = branches_for(pass.lora_mask);
  for (Index i = first; i < end; ++i) {
    before_layer(i);
    ops_.graph_segment(i, [&] {
      if (i > first)
        branches.finish_layer(weights_.layers[i - 1], pass.for_layer(pass.mixed, i - 1), pass.input_of(i - 1), pass.x);
      start_layer(i, pass);
    });
    const bool is_cache_complete = i + 1 == config_.layers - config_.num_kv_shared_layers;
    if (is_cache_complete && pass.batch.output_rows.empty()) return {};
    if (!config_.recurs(i)) attend(i, pass);
  }
  return finish_outputs(end - 1, pass);
}

Floats Decoder::logits(Tensor hidden) const {
  Floats out;
  ops_.parallel_region([&] {
    out = ops_.linear(ops_.rms_norm(hidden, weights_.output_norm), {&weights_.output});
    if (config_.logit_cap > 0) ops_.soft_cap(static_cast<float>(config_.logit_cap), out);
  });
  return out;
}

void Decoder::embed(const Pass& pass) const {
  ops_.rope_table(pass.batch, weights_.rotation, pass.rotation);
  if (config_.sliding_rotation) ops_.rope_table(pass.batch, weights_.sliding_rotation, pass.sliding_rotation);
  if (adapters_ > 0) ops_.build_lora_mask(pass.batch, pass.lora_mask);
  const float scale = config_.family->scales_embedding ? std::sqrt(static_cast<float>(config_.width)) : 1;
  ops_.embed(weights_.embedding(), scale, pass.batch, pass.x);
  if (const std::optional<LayerEmbedding>& own = weights_.layer_embedding) {
    const auto each = [&](Tensor all) { return all.in_rows_of(config_.layer_input_width); };
    ops_.embed(own->table, own->table_scale, pass.batch, pass.layer_inputs);
    ops_.add_rms_norm(each(branches_for(pass.lora_mask).project(pass.x, own->projection)), own->norm,
                      each(pass.layer_inputs));
  }
}

// Up to attention, or to the end of the recurrence.
void Decoder::start_layer(Index index, const Pass& pass) const {
  const Layer& layer = weights_.layers[index];
  const LayerForward branches = branches_for(pass.lora_mask);
  const Floats normed = ops_.rms_norm(pass.x, layer.mixer_norm);
  if (const auto* r = std::get_if<GatedDeltaNet>(&layer.mixer)) {
    return ops_.gated_delta_rule(branches.project(normed, r->channels, r->strengths, r->steps), r->net, pass.batch,
                                 pass.for_layer(pass.mixed, index));
  }
  const auto& a = std::get<Attention>(layer.mixer);
  const Tensor rotation = config_.has_own_rotation(index) ? pass.sliding_rotation : pass.rotation;
  const Attention& source = source_of(index);
  ops_.rope_and_cache_kv(branches.project(normed, a.query, a.key, a.value),
                         {a.query_norm, a.key_norm, a.value_norm, rotation, source.key_transform}, pass.batch,
                         source.cache_layer, pass.for_layer(pass.queries, index));
}

void Decoder::attend(Index index, const Pass& pass) const {
  ops_.attention(pass.for_layer(pass.queries, index), std::get<Attention>(weights_.layers[index].mixer).sinks,
                 pass.batch, source_of(index).cache_layer, pass.for_layer(pass.mixed, index));
}

// The rest of the last layer matters to the output rows alone.
Floats Decoder::finish_outputs(Index last, const Pass& pass) const {
  Floats outputs = gather(pass.x, pass.batch);
  const Floats mixed = gather(pass.for_layer(pass.mixed, last), pass.batch);
  const Floats input = gather(pass.input_of(last), pass.batch);
  const Floats lora_mask = gather(pass.lora_mask, pass.batch);
  ops_.graph_segment(config_.layers,
                     [&] { branches_for(lora_mask).finish_layer(weights_.layers[last], mixed, input, outputs); });
  return outputs;
}

Floats Decoder::gather(Tensor all, const Batch& batch) const {
  return all.cols == 0 ? Floats() : ops_.gather_outputs(all, batch);
}

const Attention& Decoder::source_of(Index index) const {
  return std::get<Attention>(weights_.layers[config_.source_of(index)].mixer);
}

}  // namespace tarn

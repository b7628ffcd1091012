#pragma once

#include "models/families/common/config_writer.h"
#include "models/families/common/keys.h"

// The inverses of the steps in read_config.h, for exporting a GGUF. RoPE is written for every family alike.
namespace tarn {

// write_sizes, write_feed_forward and write_sliding_window.
void write_llama_like(const ModelConfig& config, ConfigWriter& out,
                      const LayerPattern& assumed_sliding = LayerPattern::all());

// Those of the model and of its attention.
void write_sizes(const ModelConfig& config, ConfigWriter& out);

// The MLPs and the experts.
void write_feed_forward(const ModelConfig& config, ConfigWriter& out);

// Lists the sliding layers, unless they are those that a reader would assume.
void write_sliding_window(const ModelConfig& config, ConfigWriter& out, const std::optional<LayerPattern>& assumed);

void write_delta_net_hybrid(const ModelConfig& config, ConfigWriter& out);

}  // namespace tarn

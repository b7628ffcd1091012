#include "models/checkpoint/mtp.h"

#include <algorithm>

#include "core/log.h"

namespace tarn {

Checkpoint empty_mtp_checkpoint(const Checkpoint& model) {
  const std::vector<LayerConfig>& layers = model.config.layers;
  const auto last = std::find_if(layers.rbegin(), layers.rend(),
                                 [](const LayerConfig& layer) { return layer.writes_kv() && !layer.is_sliding(); });
  if (last == layers.rend()) throw Error("the model has no layer with full attention", "use another model");
  Checkpoint mtp;
  mtp.config = model.config;
  mtp.config.layers = {*last};
  mtp.config.sliding_window = 0;
  mtp.storage = model.storage;
  return mtp;
}

std::string in_layer(Index layer, std::string_view name) {
  return layer_prefix(layer).append(name.substr(name.find('.', name.find('.') + 1) + 1));
}

void drop_mtp_on_error(Checkpoint& model, FunctionRef<void()> read_or_check) {
  try {
    read_or_check();
  } catch (const Error& error) {
    log::debug("the MTP layer is skipped: {}", error.what());
    model.mtp.reset();
  }
}

}  // namespace tarn

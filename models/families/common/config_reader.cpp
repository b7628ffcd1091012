#include "models/families/common/config_reader.h"

namespace tarn {

LayerPattern::LayerPattern(std::vector<bool> entries) : entries_(std::move(entries)) {
  require_size("the length of a pattern of layers", std::ssize(entries_));
}

LayerPattern LayerPattern::all_but_every(Index period) {
  require_size("the period of a kind of layer", period, kMaxLayers);
  std::vector<bool> entries(period, true);
  entries.back() = false;
  return LayerPattern(std::move(entries));
}

}  // namespace tarn

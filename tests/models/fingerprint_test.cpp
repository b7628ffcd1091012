#include "models/runtime/fingerprint.h"

#include <doctest/doctest.h>

#include <set>

#include "tests/models/tiny_model.h"

namespace tarn::test {
namespace {

TEST_CASE("the fingerprint tells apart models whose layers differ only in options that no tensor shows") {
  const std::vector<void (*)(LayerConfig&)> changes = {
      [](LayerConfig& layer) { layer.attention()->rope = RopeKind::kNone; },
      [](LayerConfig& layer) { layer.attention()->q_scale = 2; },
      [](LayerConfig& layer) { layer.attention()->unscaled_scores = true; },
      [](LayerConfig& layer) { layer.attention()->v_norm = true; },
      [](LayerConfig& layer) { layer.activation = kGelu; }};
  const TinyModel model;
  std::set<std::uint64_t> seen = {fingerprint(model.checkpoint, model.options, {}).value()};
  for (const auto change : changes) {
    for (const Index layer : {0, 1}) {
      Checkpoint changed = model.checkpoint;
      change(changed.config.layers[layer]);
      CHECK(seen.insert(fingerprint(changed, model.options, {}).value()).second);
    }
  }
}

}  // namespace
}  // namespace tarn::test

#include "models/checkpoint/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/portable_math.h"
#include "models/checkpoint/config.h"

namespace tarn {
namespace {

// From 0 for a pair that YaRN leaves alone to 1 for one that it slows in full.
double share_slowed(const RotationRule& rule, Index pair) {
  const auto channels = static_cast<double>(rule.channels);
  const auto pair_that_turns = [&](double times) {
    const double radians = 2 * std::numbers::pi * times;
    return channels * portable::log(static_cast<double>(rule.original_context) / radians) / 2 /
           portable::log(rule.base);
  };
  double first = pair_that_turns(rule.yarn->many_turns);
  double last = pair_that_turns(rule.yarn->few_turns);
  if (rule.yarn->rounds_outwards) std::tie(first, last) = std::pair(std::floor(first), std::ceil(last));
  first = std::max(first, 0.0);
  last = std::min(last, channels - 1);
  return std::clamp((static_cast<double>(pair) - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

}  // namespace

void RotationRule::check(Index head_size) const {
  const auto is_modest = [](double x) { return x > 1e-3 && x < 1e9; };
  require_sound(base > 1 && std::isfinite(base), "the rotation's base", base);
  require_sound(channels > 0 && channels <= head_size && channels % 2 == 0, "the number of rotated channels", channels);
  for (const double factor : {slowdown, magnitude, yarn ? yarn->many_turns : 1, yarn ? yarn->few_turns : 1})
    require_sound(is_modest(factor), "a factor in the rotation's scaling", factor);
  for (const std::vector<double>* list : {&divisors, &long_divisors}) {
    require_sound(list->empty() || std::ssize(*list) == channels / 2, "the number of rotation factors", list->size());
    for (const double factor : *list)
      require_sound(factor > 1e-3 && std::isfinite(factor), "a factor in the rotation's scaling", factor);
  }
  require_sound(original_context > 0 || (!yarn && long_divisors.empty()), "the original context", original_context);
}

Rotation RotationRule::for_context(Index context) const {
  const std::vector<double>& each = context > original_context && !long_divisors.empty() ? long_divisors : divisors;
  Rotation rotation = {{}, magnitude};
  for (Index pair = 0; pair < channels / 2; ++pair) {
    const double share = yarn ? share_slowed(*this, pair) : 1;
    const double blend = frequency(pair) / slowdown * share + frequency(pair) * (1 - share);
    rotation.frequencies.push_back(each.empty() ? blend : blend / each[pair]);
  }
  return rotation;
}

double RotationRule::frequency(Index pair) const {
  return portable::exp(-static_cast<double>(2 * pair) / static_cast<double>(channels) * portable::log(base));
}

double RotationRule::usual_magnitude() const { return yarn && slowdown > 1 ? 1 + 0.1 * portable::log(slowdown) : 1; }

}  // namespace tarn

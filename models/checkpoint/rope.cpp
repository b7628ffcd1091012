#include "models/checkpoint/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/portable_math.h"
#include "models/checkpoint/config.h"

namespace tarn {
namespace {

// From 0 for a pair that YaRN leaves alone to 1 for one that it slows in full.
double share_slowed(const RopeConfig& rule, Index pair) {
  const auto channels = static_cast<double>(rule.channels);
  const auto pair_that_turns = [&](double times) {
    const double radians = 2 * std::numbers::pi * times;
    return channels * portable::log(static_cast<double>(rule.original_context) / radians) / 2 /
           portable::log(rule.base);
  };
  double first = pair_that_turns(rule.yarn->beta_fast);
  double last = pair_that_turns(rule.yarn->beta_slow);
  if (rule.yarn->rounds_outwards) std::tie(first, last) = std::pair(std::floor(first), std::ceil(last));
  first = std::max(first, 0.0);
  last = std::min(last, channels - 1);
  return std::clamp((static_cast<double>(pair) - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

}  // namespace

void RopeConfig::check(Index head_dim) const {
  const auto is_modest = [](double x) { return x > 1e-3 && x < 1e9; };
  require_sound(base > 1 && std::isfinite(base), "the rotation's base", base);
  require_sound(channels > 0 && channels <= head_dim && channels % 2 == 0, "the number of rotated channels", channels);
  for (const double value : {factor, attention_factor, yarn ? yarn->beta_fast : 1, yarn ? yarn->beta_slow : 1})
    require_sound(is_modest(value), "a factor in the rotation's scaling", value);
  for (const std::vector<double>* list : {&divisors, &long_divisors}) {
    require_sound(list->empty() || std::ssize(*list) == channels / 2, "the number of rotation factors", list->size());
    for (const double value : *list)
      require_sound(value > 1e-3 && std::isfinite(value), "a factor in the rotation's scaling", value);
  }
  require_sound(original_context > 0 || (!yarn && long_divisors.empty()), "the original context", original_context);
}

Rope RopeConfig::for_context(Index context) const {
  const std::vector<double>& each = context > original_context && !long_divisors.empty() ? long_divisors : divisors;
  Rope rotation = {{}, attention_factor};
  for (Index pair = 0; pair < channels / 2; ++pair) {
    const double share = yarn ? share_slowed(*this, pair) : 1;
    const double blend = frequency(pair) / factor * share + frequency(pair) * (1 - share);
    rotation.frequencies.push_back(each.empty() ? blend : blend / each[pair]);
  }
  return rotation;
}

double RopeConfig::frequency(Index pair) const {
  return portable::exp(-static_cast<double>(2 * pair) / static_cast<double>(channels) * portable::log(base));
}

double RopeConfig::default_attention_factor() const { return yarn && factor > 1 ? 1 + 0.1 * portable::log(factor) : 1; }

}  // namespace tarn

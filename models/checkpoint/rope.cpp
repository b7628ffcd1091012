#include "models/checkpoint/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/portable_math.h"
#include "models/checkpoint/config.h"

namespace tarn {
namespace {

// From 0 for a pair whose frequency YaRN keeps, to 1 for one whose frequency it divides by the whole factor.
double yarn_ramp(const RopeConfig& rope, Index pair) {
  const auto rotary_dim = static_cast<double>(rope.rotary_dim);
  const auto pair_with_periods = [&](double periods) {
    const double radians = 2 * std::numbers::pi * periods;
    return rotary_dim * portable::log(static_cast<double>(rope.original_context) / radians) / 2 /
           portable::log(rope.theta);
  };
  double first = pair_with_periods(rope.yarn->beta_fast);
  double last = pair_with_periods(rope.yarn->beta_slow);
  if (rope.yarn->truncate) std::tie(first, last) = std::pair(std::floor(first), std::ceil(last));
  first = std::max(first, 0.0);
  last = std::min(last, rotary_dim - 1);
  return std::clamp((static_cast<double>(pair) - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

}  // namespace

void RopeConfig::check(Index head_dim) const {
  require_sound(theta > 1 && std::isfinite(theta), "the RoPE base", theta);
  require_sound(rotary_dim > 0 && rotary_dim <= head_dim && rotary_dim % 2 == 0, "the number of RoPE dimensions",
                rotary_dim);
  for (const double value : {factor, attention_factor, yarn ? yarn->beta_fast : 1, yarn ? yarn->beta_slow : 1})
    require_sound(value > 1e-3 && value < 1e9, "a factor of the RoPE scaling", value);
  for (const std::vector<double>* list : {&freq_factors, &long_freq_factors}) {
    require_sound(list->empty() || std::ssize(*list) == rotary_dim / 2, "the number of RoPE factors", list->size());
    for (const double value : *list)
      require_sound(value > 1e-3 && std::isfinite(value), "a factor of the RoPE scaling", value);
  }
  require_sound(temperature_scale >= 0 && temperature_scale < 1e3, "the attention's temperature scale",
                temperature_scale);
  require_sound(original_context > 0 || !needs_original_context(), "the original context", original_context);
}

Rope RopeConfig::for_context(Index context) const {
  const bool is_long = context > original_context && !long_freq_factors.empty();
  const std::vector<double>& divisors = is_long ? long_freq_factors : freq_factors;
  Rope rope = {{}, attention_factor};
  for (Index pair = 0; pair < rotary_dim / 2; ++pair) {
    const double ramp = yarn ? yarn_ramp(*this, pair) : 1;
    const double blend = frequency(pair) / factor * ramp + frequency(pair) * (1 - ramp);
    rope.frequencies.push_back(divisors.empty() ? blend : blend / divisors[pair]);
  }
  return rope;
}

double RopeConfig::frequency(Index pair) const {
  return portable::exp(-static_cast<double>(2 * pair) / static_cast<double>(rotary_dim) * portable::log(theta));
}

double RopeConfig::default_attention_factor(double mscale) const {
  return yarn && factor > 1 ? 1 + 0.1 * mscale * portable::log(factor) : 1;
}

}  // namespace tarn

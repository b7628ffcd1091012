#include "models/layers/key_transform.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/portable_math.h"

namespace tarn {
namespace {

// The positions over which a bias is averaged as it turns. It must not follow the context size, which changes no
// result.
constexpr double kHorizon = 8192;

constexpr double kMaxImbalance = 64;

// Two channels that turn together.
struct Pair {
  double squared() const { return real * real + imaginary * imaginary; }

  double real;
  double imaginary;
};

// Where a pair lies in a head. Channels that do not turn are paired with their neighbours.
using Place = std::array<Index, 2>;

Place place_of_pair(Index pair, Index turning_pairs) {
  return pair < turning_pairs ? Place{pair, pair + turning_pairs} : Place{2 * pair, 2 * pair + 1};
}

Pair pair_of(const std::vector<float>& values, Index first, Place place, double fallback) {
  if (values.empty()) return {fallback, fallback};
  return {values[first + place[0]], values[first + place[1]]};
}

// A norm would rescale a bias by an amount that depends on the text.
Pair bias_of(const HeadShape& shape, Index first, Place place) {
  return shape.norm_weight.empty() ? pair_of(shape.bias, first, place, 0) : Pair{0, 0};
}

// Its mean square, if the projection's outputs have a variance of 1.
double power_of(const HeadShape& shape, Index first, Place place) {
  return pair_of(shape.norm_weight, 0, place, 1).squared() + bias_of(shape, first, place).squared();
}

Pair mean_while_turning(Pair bias, double frequency) {
  const double half_angle = frequency * kHorizon / 2;
  const auto [sin, cos] = portable::sin_cos(half_angle);
  const double length = sin / half_angle;
  return {length * (bias.real * cos - bias.imaginary * sin), length * (bias.imaginary * cos + bias.real * sin)};
}

}  // namespace

KeyTransformValues derive_key_transform(const ModelConfig& config, Index layer, const Rope& rotation,
                                        const HeadShape& queries, const HeadShape& keys) {
  const Index size = config.head_dim_of(layer);
  const Index num_kv_heads = config.kv_heads_of(layer);
  const Index group = config.heads / num_kv_heads;
  const std::vector<float> zeros(num_kv_heads * size);
  KeyTransformValues values = {zeros, zeros, zeros};
  for (Index head = 0; head < num_kv_heads; ++head) {
    for (Index pair = 0; pair < size / 2; ++pair) {
      const Index turning = std::ssize(rotation.frequencies);
      const Place place = place_of_pair(pair, turning);
      // A shift moves all of a query's scores alike, but would not move its sink.
      const Pair bias = config.family->has_sinks ? Pair{0, 0} : bias_of(keys, head * size, place);
      const Pair mean = pair < turning ? mean_while_turning(bias, rotation.frequencies[pair]) : bias;
      const double attention_factor = pair < turning ? rotation.attention_factor : 1;
      const double key_power = power_of(keys, head * size, place) - mean.squared();
      double query_power = 0;
      for (Index i = 0; i < group; ++i)
        query_power += power_of(queries, (head * group + i) * size, place) / static_cast<double>(group);
      // A score's error goes by the product of the two lengths, which is least when each channel is alike in both.
      const double ideal = std::sqrt(std::sqrt(key_power / query_power));
      const double balance = std::isnan(ideal) ? 1 : std::clamp(ideal, 1 / kMaxImbalance, kMaxImbalance);
      for (const Index half : {0, 1}) {
        const Index at = head * size + place[half];
        values.shift[at] = static_cast<float>((half == 0 ? mean.real : mean.imaginary) * attention_factor);
        values.key_factors[at] = static_cast<float>(1 / balance);
        values.query_factors[at] = static_cast<float>(balance);
      }
    }
  }
  return values;
}

}  // namespace tarn

#include "models/layers/key_transform.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/portable_math.h"

namespace tarn {
namespace {

// The positions over which a rotated bias is averaged. It is fixed, since the context size must change no result.
constexpr double kAveragedPositions = 8192;

constexpr double kMaxImbalance = 64;

// Two dimensions that RoPE rotates together, as a complex number.
struct Pair {
  double squared() const { return real * real + imaginary * imaginary; }

  double real;
  double imaginary;
};

// A pair's two dimensions within a head. Those that are not rotated are paired with their neighbours.
using PairDims = std::array<Index, 2>;

PairDims dims_of_pair(Index pair, Index rotated_pairs) {
  return pair < rotated_pairs ? PairDims{pair, pair + rotated_pairs} : PairDims{2 * pair, 2 * pair + 1};
}

Pair pair_of(const std::vector<float>& values, Index first, PairDims dims, double fallback) {
  if (values.empty()) return {fallback, fallback};
  return {values[first + dims[0]], values[first + dims[1]]};
}

// A norm would rescale a bias by an amount that depends on the text.
Pair bias_of(const BiasAndNorm& side, Index first, PairDims dims) {
  return side.norm_weight.empty() ? pair_of(side.bias, first, dims, 0) : Pair{0, 0};
}

// Its mean square, if the projection's outputs have a variance of 1.
double power_of(const BiasAndNorm& side, Index first, PairDims dims) {
  return pair_of(side.norm_weight, 0, dims, 1).squared() + bias_of(side, first, dims).squared();
}

Pair mean_under_rope(Pair bias, double frequency) {
  const double half_angle = frequency * kAveragedPositions / 2;
  const auto [sin, cos] = portable::sin_cos(half_angle);
  const double length = sin / half_angle;
  return {length * (bias.real * cos - bias.imaginary * sin), length * (bias.imaginary * cos + bias.real * sin)};
}

}  // namespace

KeyTransformValues derive_key_transform(const AttentionConfig& attention, const Rope& rope, const BiasAndNorm& queries,
                                        const BiasAndNorm& keys) {
  const Index head_dim = attention.head_dim;
  const Index group = attention.num_heads / attention.num_kv_heads;
  const Index rotated_pairs = std::ssize(rope.frequencies);
  const std::vector<float> zeros(attention.kv_width());
  KeyTransformValues values = {zeros, zeros, zeros};
  for (Index head = 0; head < attention.num_kv_heads; ++head) {
    for (Index pair = 0; pair < head_dim / 2; ++pair) {
      const PairDims dims = dims_of_pair(pair, rotated_pairs);
      // Shifting the keys moves all of a query's scores alike, but would not move its sink.
      const Pair bias = attention.sinks ? Pair{0, 0} : bias_of(keys, head * head_dim, dims);
      const Pair mean = pair < rotated_pairs ? mean_under_rope(bias, rope.frequencies[pair]) : bias;
      const double attention_factor = pair < rotated_pairs ? rope.attention_factor : 1;
      const double key_power = power_of(keys, head * head_dim, dims) - mean.squared();
      double query_power = 0;
      for (Index i = 0; i < group; ++i)
        query_power += power_of(queries, (head * group + i) * head_dim, dims) / static_cast<double>(group);
      // A score's error grows with the product of the two lengths, which is least when each dimension is as large in
      // the query as in the key.
      const double ideal = std::sqrt(std::sqrt(key_power / query_power));
      const double balance = std::isnan(ideal) ? 1 : std::clamp(ideal, 1 / kMaxImbalance, kMaxImbalance);
      for (const Index half : {0, 1}) {
        const Index at = head * head_dim + dims[half];
        values.shift[at] = static_cast<float>((half == 0 ? mean.real : mean.imaginary) * attention_factor);
        values.key_factors[at] = static_cast<float>(1 / balance);
        values.query_factors[at] = static_cast<float>(balance);
      }
    }
  }
  return values;
}

}  // namespace tarn

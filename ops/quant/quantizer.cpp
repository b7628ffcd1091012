#include "ops/quant/quantizer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "ops/quant/encoders.h"

// The inverse of ops/quant/formats.h, which describes the layouts.
namespace tarn::cpu {
namespace {

using Values = std::span<const float>;

// The codes of a type. Those that start from zero come with an offset.
struct Levels {
  float lowest;
  float highest;

  bool has_offset() const { return lowest == 0; }
  // The bounds also turn NaN into a number.
  float nearest(float x) const { return smaller(larger(x, lowest), highest) + kRounder - kRounder; }
};

// weight = scale * code + offset
struct Line {
  float scale = 0;
  float offset = 0;
};

// Weights that share a line, and how much an error in each counts. Large ones matter more to a model.
template <size_t kSize>
class Span {
 public:
  Span() = default;
  Span(const float* x, Levels levels) : x_(x, kSize), levels_(levels) {
    float squares = 0;
    for (const float value : x_) squares += value * value;
    const float size = std::sqrt(squares / kSize);
    for (size_t i = 0; i < kSize; ++i) importance_[i] = 1 + std::abs(x_[i]) * reciprocal(size);
  }

  // Rounds to several grids, a little finer or coarser than the one that just spans the weights. Each set of codes gets
  // its line by least squares, and the closest wins.
  Line fit() const {
    const auto [least, most] = std::ranges::minmax(x_);
    const float origin = levels_.has_offset() ? std::min(least, 0.0F) : 0;
    const float reach = levels_.has_offset() ? most - origin : most > -least ? -most : -least;
    const float steps = levels_.has_offset() ? levels_.highest : -levels_.lowest;
    std::array<float, kGrids> factors;
    for (size_t g = 0; g < kGrids; ++g) factors[g] = (steps - 1.2F + 0.15F * static_cast<float>(g)) * reciprocal(reach);

    Moments moments;
    for (size_t i = 0; i < kSize; ++i) {
      const float w = importance_[i];
      moments.w += w;
      moments.x += w * x_[i];
      for (size_t g = 0; g < kGrids; ++g) {
        const float code = levels_.nearest((x_[i] - origin) * factors[g]);
        moments.q[g] += w * code;
        moments.qq[g] += w * code * code;
        moments.xq[g] += w * code * x_[i];
      }
    }
    return std::isfinite(moments.x) ? closest(moments) : Line{moments.x};
  }

  // From zero up.
  std::array<unsigned, kSize> codes(Line line) const {
    std::array<unsigned, kSize> codes;
    for (size_t i = 0; i < kSize; ++i) codes[i] = static_cast<unsigned>(code(i, line) - levels_.lowest);
    return codes;
  }

  float error(Line line) const {
    float total = 0;
    for (size_t i = 0; i < kSize; ++i) {
      const float miss = line.scale * code(i, line) + line.offset - x_[i];
      total += importance_[i] * miss * miss;
    }
    return total;
  }

 private:
  static constexpr size_t kGrids = 16;

  // Sums over the weights x and their codes q on each grid, all times the importance w.
  struct Moments {
    float w = 0;
    float x = 0;
    std::array<float, kGrids> q = {};
    std::array<float, kGrids> qq = {};
    std::array<float, kGrids> xq = {};
  };

  float code(size_t i, Line line) const { return levels_.nearest((x_[i] - line.offset) * reciprocal(line.scale)); }

  Line closest(const Moments& m) const {
    Line best;
    float max_explained = 0;
    for (size_t g = 0; g < kGrids; ++g) {
      Line line = {m.xq[g] * reciprocal(m.qq[g])};
      if (levels_.has_offset()) {
        const float spread = m.w * m.qq[g] - m.q[g] * m.q[g];
        const float scale = spread > m.w ? (m.w * m.xq[g] - m.x * m.q[g]) / spread : 0;  // or the codes are all alike
        const float offset = (m.x - scale * m.q[g]) / m.w;
        if (offset < 0) line = {scale, offset};  // the K types cannot store one above zero
      }
      const float explained = line.scale * m.xq[g] + line.offset * m.x;
      if (explained <= max_explained) continue;
      max_explained = explained;
      best = line;
    }
    return best;
  }

  Values x_;
  Levels levels_ = {};
  std::array<float, kSize> importance_ = {};
};

// Returns what a reader will find there.
float store_half(float x, std::byte* place) {
  store(place, to_half(x));
  return from_half(to_half(x));
}

// Adds `count` bits of `value`, from its bit `first` on, at bit `to` of a byte.
void put_bits(std::byte& place, unsigned value, size_t first, size_t count, size_t to) {
  place |= static_cast<std::byte>((value >> first & ((1U << count) - 1)) << to);
}

void quantize_five_bits(const float* x, Levels levels, std::byte* block) {
  const Span<32> span(x, levels);
  Line line = span.fit();
  line.scale = store_half(line.scale, block);
  if (levels.has_offset()) line.offset = store_half(line.offset, block + 2);
  std::byte* bits = block + (levels.has_offset() ? 4 : 2);
  for (size_t i = 0; const unsigned code : span.codes(line)) {
    put_bits(bits[i / 8], code, 4, 1, i % 8);
    put_bits(bits[4 + i % 16], code, 0, 4, i / 16 * 4);
    ++i;
  }
}

// The 256 weights of a K type. Each span's line is stored as whole multiples of the block's.
template <size_t kSpans>
struct SuperBlock {
  SuperBlock(const float* x, Levels levels) {
    for (size_t s = 0; s < kSpans; ++s) {
      spans[s] = {x + s * 256 / kSpans, levels};
      lines[s] = spans[s].fit();
      if (std::isnan(lines[s].scale) || std::abs(lines[s].scale) > std::abs(largest.scale))
        largest.scale = lines[s].scale;
      largest.offset = std::min(largest.offset, lines[s].offset);
    }
  }

  // Rounding moves the best codes too, so the neighbouring multiples are tried as well.
  Line multiples(size_t s, Line unit, Levels allowed) const {
    const auto near = [&](float x, float of, int step) {
      return allowed.nearest(x * reciprocal(of) + static_cast<float>(step));
    };
    const int offset_steps = allowed.has_offset() ? 1 : 0;
    Line best;
    float least_error = kInfinity;
    for (int i = -1; i <= 1; ++i) {
      for (int j = -offset_steps; j <= offset_steps; ++j) {
        const Line times = {near(lines[s].scale, unit.scale, i), near(lines[s].offset, unit.offset, j)};
        const float error = spans[s].error({times.scale * unit.scale, times.offset * unit.offset});
        if (error >= least_error) continue;
        least_error = error;
        best = times;
      }
    }
    return best;
  }

  std::array<Span<256 / kSpans>, kSpans> spans;
  std::array<Line, kSpans> lines;
  Line largest;
};

// Q4_K, or Q5_K.
void quantize_with_minimums(const float* x, bool has_fifth_bit, std::byte* block) {
  const SuperBlock<8> super(x, {0, has_fifth_bit ? 31.0F : 15.0F});
  const Line unit = {store_half(super.largest.scale / 63, block), -store_half(super.largest.offset / -63, block + 2)};
  for (size_t s = 0; s < 8; ++s) {
    const Line times = super.multiples(s, unit, {0, 63});
    for (size_t which = 0; which < 2; ++which) {
      const auto six_bits = static_cast<unsigned>(which == 0 ? times.scale : times.offset);
      std::byte& shared = block[4 + 4 * which + s % 4];
      s < 4 ? put_bits(shared, six_bits, 0, 6, 0) : put_bits(shared, six_bits, 4, 2, 6);
      if (s >= 4) put_bits(block[8 + s], six_bits, 0, 4, 4 * which);
    }
    const auto codes = super.spans[s].codes({times.scale * unit.scale, times.offset * unit.offset});
    for (size_t i = 0; i < 32; ++i) {
      put_bits(block[(has_fifth_bit ? 48 : 16) + s / 2 * 32 + i], codes[i], 0, 4, s % 2 * 4);
      if (has_fifth_bit) put_bits(block[16 + i], codes[i], 4, 1, s);
    }
  }
}

void quantize_six_bits(const float* x, std::byte* block) {
  const SuperBlock<16> super(x, {-32, 31});
  const float unit = store_half(super.largest.scale / -128, block + 208);
  for (size_t s = 0; s < 16; ++s) {
    const float times = super.multiples(s, {unit}, {-128, 127}).scale;
    store(block + 192 + s, static_cast<std::int8_t>(times));
    for (size_t w = 16 * s; const unsigned code : super.spans[s].codes({times * unit})) {
      put_bits(block[w / 128 * 64 + w % 64], code, 0, 4, w / 64 % 2 * 4);
      put_bits(block[128 + w / 128 * 32 + w % 32], code, 4, 2, w / 32 % 4 * 2);
      ++w;
    }
  }
}

std::uint16_t to_bfloat(float x) {
  const auto bits = bits_as<std::uint32_t>(x);
  return static_cast<std::uint16_t>(std::isnan(x) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

}  // namespace

void quantize_row(DType type, const float* x, Index cols, std::byte* out) {
  const BlockLayout& layout = layout_of(type);
  std::fill_n(out, bytes_of(type, cols), std::byte{});
  for (const float* end = x + cols; x < end; x += layout.values, out += layout.bytes) {
    switch (type) {
      case DType::kF16: store(out, to_half(*x)); break;
      case DType::kBF16: store(out, to_bfloat(*x)); break;
      case DType::kQ5_0: quantize_five_bits(x, {-16, 15}, out); break;
      case DType::kQ5_1: quantize_five_bits(x, {0, 31}, out); break;
      case DType::kQ4_K:
      case DType::kQ5_K: quantize_with_minimums(x, type == DType::kQ5_K, out); break;
      case DType::kQ6_K: quantize_six_bits(x, out); break;
      default: store(out, *x);
    }
  }
}

}  // namespace tarn::cpu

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

// The range of a type's codes. Asymmetric types start from zero, and store an offset.
struct CodeRange {
  float lowest;
  float highest;

  bool has_offset() const { return lowest == 0; }
  // The bounds also turn NaN into a number.
  float nearest(float x) const { return smaller(larger(x, lowest), highest) + kRounder - kRounder; }
};

// weight = scale * code + offset
struct Affine {
  float scale = 0;
  float offset = 0;
};

// Weights that share a scale and an offset, and how much an error in each counts. Large weights matter more to a model.
template <size_t kSize>
class SubBlock {
 public:
  SubBlock() = default;
  SubBlock(const float* x, CodeRange range) : x_(x, kSize), range_(range) {
    float squares = 0;
    for (const float value : x_) squares += value * value;
    const float size = std::sqrt(squares / kSize);
    for (size_t i = 0; i < kSize; ++i) importance_[i] = 1 + std::abs(x_[i]) * reciprocal(size);
  }

  // Rounds to several grids, a little finer or coarser than the one that just spans the weights. Weighted least squares
  // gives each set of codes its scale and offset, and the one with the least error wins.
  Affine fit() const {
    const auto [least, most] = std::ranges::minmax(x_);
    const float origin = range_.has_offset() ? std::min(least, 0.0F) : 0;
    const float extent = range_.has_offset() ? most - origin : most > -least ? -most : -least;
    const float steps = range_.has_offset() ? range_.highest : -range_.lowest;
    std::array<float, kGrids> factors;
    for (size_t g = 0; g < kGrids; ++g)
      factors[g] = (steps - 1.2F + 0.15F * static_cast<float>(g)) * reciprocal(extent);

    Moments moments;
    for (size_t i = 0; i < kSize; ++i) {
      const float w = importance_[i];
      moments.w += w;
      moments.x += w * x_[i];
      for (size_t g = 0; g < kGrids; ++g) {
        const float code = range_.nearest((x_[i] - origin) * factors[g]);
        moments.q[g] += w * code;
        moments.qq[g] += w * code * code;
        moments.xq[g] += w * code * x_[i];
      }
    }
    return std::isfinite(moments.x) ? closest(moments) : Affine{moments.x};
  }

  // As they are stored, counted from zero.
  std::array<unsigned, kSize> codes(Affine affine) const {
    std::array<unsigned, kSize> codes;
    for (size_t i = 0; i < kSize; ++i) codes[i] = static_cast<unsigned>(code(i, affine) - range_.lowest);
    return codes;
  }

  float error(Affine affine) const {
    float total = 0;
    for (size_t i = 0; i < kSize; ++i) {
      const float residual = affine.scale * code(i, affine) + affine.offset - x_[i];
      total += importance_[i] * residual * residual;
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

  float code(size_t i, Affine affine) const {
    return range_.nearest((x_[i] - affine.offset) * reciprocal(affine.scale));
  }

  Affine closest(const Moments& m) const {
    Affine best;
    float max_explained = 0;
    for (size_t g = 0; g < kGrids; ++g) {
      Affine affine = {m.xq[g] * reciprocal(m.qq[g])};
      if (range_.has_offset()) {
        const float spread = m.w * m.qq[g] - m.q[g] * m.q[g];
        const float scale = spread > m.w ? (m.w * m.xq[g] - m.x * m.q[g]) / spread : 0;  // or the codes are all alike
        const float offset = (m.x - scale * m.q[g]) / m.w;
        if (offset < 0) affine = {scale, offset};  // the K types cannot store one above zero
      }
      const float explained = affine.scale * m.xq[g] + affine.offset * m.x;
      if (explained <= max_explained) continue;
      max_explained = explained;
      best = affine;
    }
    return best;
  }

  Values x_;
  CodeRange range_ = {};
  std::array<float, kSize> importance_ = {};
};

// Returns the value after rounding to f16.
float store_half(float x, std::byte* place) {
  store(place, to_half(x));
  return from_half(to_half(x));
}

// Adds `count` bits of `value`, from its bit `first` on, at bit `to` of a byte.
void put_bits(std::byte& place, unsigned value, size_t first, size_t count, size_t to) {
  place |= static_cast<std::byte>((value >> first & ((1U << count) - 1)) << to);
}

void quantize_five_bits(const float* x, CodeRange range, std::byte* block) {
  const SubBlock<32> sub_block(x, range);
  Affine affine = sub_block.fit();
  affine.scale = store_half(affine.scale, block);
  if (range.has_offset()) affine.offset = store_half(affine.offset, block + 2);
  std::byte* bits = block + (range.has_offset() ? 4 : 2);
  for (size_t i = 0; const unsigned code : sub_block.codes(affine)) {
    put_bits(bits[i / 8], code, 4, 1, i % 8);
    put_bits(bits[4 + i % 16], code, 0, 4, i / 16 * 4);
    ++i;
  }
}

// The 256 weights of a K-quant. Each sub-block's scale and offset are stored as integer multiples of the super-block's.
template <size_t kSubBlocks>
struct SuperBlock {
  SuperBlock(const float* x, CodeRange range) {
    for (size_t s = 0; s < kSubBlocks; ++s) {
      sub_blocks[s] = {x + s * 256 / kSubBlocks, range};
      affines[s] = sub_blocks[s].fit();
      if (std::isnan(affines[s].scale) || std::abs(affines[s].scale) > std::abs(largest.scale))
        largest.scale = affines[s].scale;
      largest.offset = std::min(largest.offset, affines[s].offset);
    }
  }

  // Rounding moves the best codes too, so the neighbouring multiples are tried as well.
  Affine multiples(size_t s, Affine unit, CodeRange allowed) const {
    const auto near = [&](float x, float of, int step) {
      return allowed.nearest(x * reciprocal(of) + static_cast<float>(step));
    };
    const int offset_steps = allowed.has_offset() ? 1 : 0;
    Affine best;
    float least_error = kInfinity;
    for (int i = -1; i <= 1; ++i) {
      for (int j = -offset_steps; j <= offset_steps; ++j) {
        const Affine times = {near(affines[s].scale, unit.scale, i), near(affines[s].offset, unit.offset, j)};
        const float error = sub_blocks[s].error({times.scale * unit.scale, times.offset * unit.offset});
        if (error >= least_error) continue;
        least_error = error;
        best = times;
      }
    }
    return best;
  }

  std::array<SubBlock<256 / kSubBlocks>, kSubBlocks> sub_blocks;
  std::array<Affine, kSubBlocks> affines;
  Affine largest;
};

// Q4_K, or Q5_K.
void quantize_with_minimums(const float* x, bool has_fifth_bit, std::byte* block) {
  const SuperBlock<8> super(x, {0, has_fifth_bit ? 31.0F : 15.0F});
  const Affine unit = {store_half(super.largest.scale / 63, block), -store_half(super.largest.offset / -63, block + 2)};
  for (size_t s = 0; s < 8; ++s) {
    const Affine times = super.multiples(s, unit, {0, 63});
    for (size_t which = 0; which < 2; ++which) {
      const auto six_bits = static_cast<unsigned>(which == 0 ? times.scale : times.offset);
      std::byte& shared = block[4 + 4 * which + s % 4];
      s < 4 ? put_bits(shared, six_bits, 0, 6, 0) : put_bits(shared, six_bits, 4, 2, 6);
      if (s >= 4) put_bits(block[8 + s], six_bits, 0, 4, 4 * which);
    }
    const auto codes = super.sub_blocks[s].codes({times.scale * unit.scale, times.offset * unit.offset});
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
    for (size_t w = 16 * s; const unsigned code : super.sub_blocks[s].codes({times * unit})) {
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

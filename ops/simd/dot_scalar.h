#pragma once

// The dot product of a quantized matmul. This is the reference, which every other instruction set equals in each lane.
namespace tarn::cpu {
namespace {

// The register tiles of a GEMM, for quantized and for floating-point weights: vectors of weight rows, by tokens.
inline constexpr int kTileVectors = 2;
inline constexpr int kTileTokens = 2;
inline constexpr int kFloatTileVectors = 2;
inline constexpr int kFloatTileTokens = 2;

// Four unsigned codes of kBits bits a lane, in the form that dot() wants.
template <int kBits>
using Codes = U32;

template <int kBits>
TARN_INLINE Codes<kBits> to_codes(U32 bytes) {
  return bytes;
}

// dots[t][v] = starts[t] + the codes of groups[v] · the bytes at x + t * stride. Integers, so exact in any order.
template <class Group, int kTokens, int kVectors>
TARN_INLINE void dot(const Group* groups, const std::int8_t* x, Index stride, const I32 (&starts)[kTokens],
                     I32 (&dots)[kTokens][kVectors]) {
  for (int t = 0; t < kTokens; ++t) {
    for (int v = 0; v < kVectors; ++v) {
      const auto* codes = reinterpret_cast<const std::uint8_t*>(groups[v].codes);
      I32 sum = starts[t];
      for (int i = 0; i < Group::kGroupSize; ++i) sum += codes[i] * x[t * stride + i];
      dots[t][v] = sum;
    }
  }
}

}  // namespace
}  // namespace tarn::cpu

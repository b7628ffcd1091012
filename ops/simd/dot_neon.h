#pragma once

// The dot product for NEON.
namespace tarn::cpu {
namespace {

// Chosen to fit the 32 registers, not by measuring.
inline constexpr int kTileVectors = 2;
inline constexpr int kTileTokens = 4;
inline constexpr int kFloatTileVectors = 2;
inline constexpr int kFloatTileTokens = 8;

// sdot takes signed bytes. Narrow codes are those already; 8-bit ones are held minus 128, which is their zero point.
template <int kBits>
using Codes = int8x16_t;

template <int kBits>
TARN_INLINE Codes<kBits> to_codes(U32 bytes) {
  return vreinterpretq_s8_u32(kBits == 8 ? bytes ^ 0x80808080U : bytes);
}

template <class Group, int kTokens, int kVectors>
TARN_INLINE void dot(const Group* groups, const std::int8_t* x, Index stride, const I32 (&starts)[kTokens],
                     I32 (&dots)[kTokens][kVectors]) {
  TARN_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    const std::int8_t* row = x + t * stride;
    static_assert(Group::kBits < 8 || Group::kIsSymmetric);
    const I32 start = Group::kBits == 8 ? I32{} : starts[t];  // to_codes() has subtracted their zero point
    TARN_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      I32 sum = start;
      TARN_UNROLL
      for (int i = 0; i < Group::kGroupSize; i += 16) {
        const int8x16_t sixteen = vld1q_s8(row + i);
        const int8x16_t* codes = groups[v].codes + i / 4;
        sum = vdotq_laneq_s32(sum, codes[0], sixteen, 0);
        sum = vdotq_laneq_s32(sum, codes[1], sixteen, 1);
        sum = vdotq_laneq_s32(sum, codes[2], sixteen, 2);
        sum = vdotq_laneq_s32(sum, codes[3], sixteen, 3);
      }
      dots[t][v] = sum;
    }
  }
}

}  // namespace
}  // namespace tarn::cpu

#pragma once

#include <cstring>

// The dot product for VNNI of either width, which takes unsigned codes as they are. Whoever includes this has defined
// add_dot(sum, codes, four): in each lane, the sum plus its four codes · the four signed bytes.
namespace tarn::cpu {
namespace {

inline constexpr int kTileVectors = 2;
inline constexpr int kTileTokens = kRegisters == 32 ? 6 : 4;
inline constexpr int kFloatTileVectors = kRegisters == 32 ? 4 : 2;
inline constexpr int kFloatTileTokens = 6;

template <int kBits>
using Codes = U32;

template <int kBits>
TARN_INLINE Codes<kBits> to_codes(U32 bytes) {
  return bytes;
}

template <class Group, int kTokens, int kVectors>
TARN_INLINE void dot(const Group* groups, const std::int8_t* x, Index stride, const I32 (&starts)[kTokens],
                     I32 (&dots)[kTokens][kVectors]) {
  TARN_UNROLL
  for (Index word = 0; word < Group::kGroupSize / 4; ++word) {
    TARN_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      std::int32_t four = 0;
      std::memcpy(&four, x + t * stride + 4 * word, sizeof four);
      TARN_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        dots[t][v] = add_dot(word == 0 ? starts[t] : dots[t][v], groups[v].codes[word], four);
      }
    }
  }
}

}  // namespace
}  // namespace tarn::cpu

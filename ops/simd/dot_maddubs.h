#pragma once

// The dot product for x86 without VNNI, of either width, which has to build it from narrower ones. Whoever includes
// this has defined I16, broadcast_four(), multiply_pairs() and widen_pairs().
namespace tarn::cpu {
namespace {

inline constexpr int kTileVectors = 2;
inline constexpr int kTileTokens = kRegisters == 32 ? 6 : 4;
inline constexpr int kFloatTileVectors = kRegisters == 32 ? 4 : 2;
inline constexpr int kFloatTileTokens = 6;

// maddubs saturates at 16 bits, which two products of 8-bit codes can pass. Those are split into their nibbles.
template <int kBits>
struct Codes {
  static constexpr int kPlanes = kBits == 8 ? 2 : 1;
  // How many results of maddubs, each two products with at most 127, a 16-bit sum can take.
  static constexpr int kRun = 32767 / (2 * 127 * ((1 << kBits / kPlanes) - 1));
  U32 planes[kPlanes];
};

template <int kBits>
TARN_INLINE Codes<kBits> to_codes(U32 bytes) {
  if constexpr (kBits == 8) {
    return {{bytes & 0x0F0F0F0FU, bytes >> 4 & 0x0F0F0F0FU}};
  } else {
    return {{bytes}};
  }
}

template <class Group, int kTokens, int kVectors>
TARN_INLINE void dot(const Group* groups, const std::int8_t* x, Index stride, const I32 (&starts)[kTokens],
                     I32 (&dots)[kTokens][kVectors]) {
  using GroupCodes = Codes<Group::kBits>;
  constexpr int kWords = Group::kGroupSize / 4;
  constexpr int kRun = GroupCodes::kRun < kWords ? GroupCodes::kRun : kWords;
  TARN_UNROLL
  for (int pass = 0; pass < GroupCodes::kPlanes * kWords / kRun; ++pass) {
    const int plane = pass * kRun / kWords;
    I16 narrow[kTokens][kVectors];
    // Hiding the rows' addresses stops GCC from spilling broadcasts to keep them for the next plane, or for a GEMV's
    // next vector. Elsewhere it would only cost instructions.
    const std::int8_t* rows[kTokens];
    TARN_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      rows[t] = x + t * stride;
      if (GroupCodes::kPlanes > 1 || kTokens == 1) asm volatile("" : "+r"(rows[t]));
    }
    TARN_UNROLL
    for (int i = 0; i < kRun; ++i) {
      const Index word = (pass * kRun + i) % kWords;
      TARN_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const I32 four = broadcast_four(rows[t] + 4 * word);
        TARN_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const I16 pairs = multiply_pairs(groups[v].codes[word].planes[plane], four);
          narrow[t][v] = i == 0 ? pairs : narrow[t][v] + pairs;
          asm("" : "+v"(narrow[t][v]));  // or GCC reorders the sums and spills them
          if (i < kRun - 1) continue;
          dots[t][v] = (pass == 0 ? starts[t] : dots[t][v]) + widen_pairs(narrow[t][v], plane == 0 ? 1 : 16);
          if (kTokens > 1) asm("" : "+v"(dots[t][v]));  // and these too
        }
      }
    }
  }
}

}  // namespace
}  // namespace tarn::cpu

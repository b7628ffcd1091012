#pragma once

#include <immintrin.h>

#include <cstddef>
#include <cstdint>

// Table lookups for eight lanes, by the bytes at indices[0], indices[4] and so on. They are made of ordinary loads,
// because the gather instruction takes half as long again on Zen 3, and Intel's microcode against Downfall slows it
// too.
namespace tarn::cpu {
namespace {

// Volatile, or GCC loads the indices as a vector and extracts them one by one.
TARN_INLINE std::size_t index_of_lane(const std::byte* indices, int lane) {
  return reinterpret_cast<const volatile std::uint8_t*>(indices)[4 * lane];
}

// Lanes i and i + 4 come from part(i).
template <class Part>
TARN_INLINE __m256i blend_parts(const Part& part) {
  return _mm256_blend_epi32(_mm256_blend_epi32(part(0), part(1), 0x22), _mm256_blend_epi32(part(2), part(3), 0x88),
                            0xCC);
}

TARN_INLINE __m256i gather_eight(const std::uint32_t (&table)[256], const std::byte* indices) {
  const auto entry = [&](int lane) { return _mm256_set1_epi32(static_cast<int>(table[index_of_lane(indices, lane)])); };
  return blend_parts([&](int i) { return _mm256_blend_epi32(entry(i), entry(i + 4), 0xF0); });
}

TARN_INLINE __m256i gather_eight(const std::uint32_t (&table)[256][4], const std::byte* indices, __m256i columns) {
  const auto row = [&](int lane) { return reinterpret_cast<const float*>(table[index_of_lane(indices, lane)]); };
  return blend_parts(
      [&](int i) { return __m256i(_mm256_permutevar_ps(_mm256_loadu2_m128(row(i + 4), row(i)), columns)); });
}

}  // namespace
}  // namespace tarn::cpu

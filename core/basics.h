#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace tarn {

// Every size, count and position: signed, and wide enough that the product of two checked dimensions fits.
using Index = std::ptrdiff_t;

using Token = std::int32_t;

inline constexpr Index kUnlimited = std::numeric_limits<Index>::max();
inline constexpr Index kCacheLine = 64;
inline constexpr Index kMiB = Index{1} << 20;

constexpr Index ceil_div(Index value, Index step) { return (value + step - 1) / step; }
constexpr Index round_up(Index value, Index step) { return ceil_div(value, step) * step; }

}  // namespace tarn

#pragma once

#include "core/basics.h"

namespace tarn {

// Bounds on a model's files, each several times the most that a published one needs. They keep what a damaged or
// hostile file can cost small. docs/reliability.md lists them.

inline constexpr Index kMaxHeaderBytes = 128 * kMiB;  // of a GGUF's header, or of any one JSON text
inline constexpr Index kMaxGgufKeys = 1 << 16;
inline constexpr Index kMaxGgufTensors = 1 << 18;
inline constexpr Index kMaxGgufListItems = 1 << 22;
inline constexpr Index kMaxGgufListDepth = 8;
inline constexpr Index kMaxJsonValues = 1 << 23;
inline constexpr Index kMaxJsonDepth = 64;  // the library copies and compares by recursion

}  // namespace tarn

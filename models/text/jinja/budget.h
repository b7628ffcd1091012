#pragma once

#include <cstddef>

#include "core/error.h"

namespace tarn::jinja {

constexpr size_t kMaxSourceBytes = size_t{1} << 20;
constexpr size_t kMaxCharacters = size_t{1} << 24;  // of a string, and so of the output
constexpr size_t kMaxItems = size_t{1} << 20;
constexpr size_t kMaxSteps = 50'000'000;
constexpr size_t kMaxBytes = size_t{1} << 30;  // of all the values that a rendering makes, freed or not
constexpr int kMaxDepth = 400;                 // of recursion, of the syntax tree, and of values within values

// What this thread has spent on the template at hand. Nearly every function spends, so it is not passed around.
struct Spending {
  size_t steps = 0;
  size_t bytes = 0;
  int depth = 0;
};
inline thread_local Spending spending;

inline void spend_steps(size_t steps) {
  spending.steps += steps;
  if (spending.steps > kMaxSteps) throw Error(fmt::format("the template takes more than {} steps", kMaxSteps));
}

inline void spend_reading(size_t characters) { spend_steps(characters / 8); }

inline void spend_bytes(size_t bytes) {
  spending.bytes += bytes;
  if (spending.bytes > kMaxBytes)
    throw Error(fmt::format("the template makes more than {} bytes of values", kMaxBytes));
}

inline void check_characters(size_t count) {
  if (count > kMaxCharacters) throw Error(fmt::format("a string has more than {} characters", kMaxCharacters));
}

inline void check_items(size_t count) {
  if (count > kMaxItems) throw Error(fmt::format("a list has more than {} items", kMaxItems));
}

inline int check_depth(int depth) {
  if (depth > kMaxDepth) throw Error("the template or its values nest too deeply");
  return depth;
}

// One step, and one level of recursion for as long as it lives.
class Descent {
 public:
  Descent() {
    spend_steps(1);
    spending.depth = check_depth(spending.depth + 1);
  }
  ~Descent() { --spending.depth; }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
};

}  // namespace tarn::jinja

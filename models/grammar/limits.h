#pragma once

#include "core/basics.h"
#include "core/error.h"

// Bounds on the work of compiling a schema. docs/reliability.md lists them.
namespace tarn::grammar {

inline constexpr Index kMaxSchemaBytes = kMiB;
inline constexpr size_t kMaxNodes = 1 << 19;
inline constexpr size_t kMaxSteps = 1 << 24;
inline constexpr int kMaxSchemaDepth = 200;  // a $ref counts as a level
inline constexpr int kMaxPasses = 1000;

class LimitError : public Error {
 public:
  using Error::Error;
};

inline LimitError too_large() { return LimitError("the schema is too large", "simplify it"); }
inline LimitError too_deep() { return LimitError("the schema nests too deeply", "flatten it"); }

// Limits the work of compiling, and throws once that is used up. Combinations and references can make a small schema
// stand for a huge one, so it counts each visit to a subschema, and not the size of the text.
class CompileBudget {
 public:
  void spend(size_t schema_bytes) {
    bytes_ += 64 + schema_bytes;
    if (bytes_ > 64 * kMiB) throw too_large();
  }

  // For the automata of strings and numbers, where a step is about one look-up in a map.
  void spend_steps(size_t steps) {
    steps_ += steps;
    if (steps_ > kMaxSteps) throw too_large();
  }

 private:
  size_t bytes_ = 0;
  size_t steps_ = 0;
};

}  // namespace tarn::grammar

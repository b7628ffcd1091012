#pragma once

#include <optional>
#include <vector>

#include "ops/layers.h"

namespace tarn {

// How a model's files describe the rotation of its queries and keys.
struct RopeConfig {
  // Pairs that turn often within the original context are not slowed, and those between the two counts in part.
  struct Yarn {
    double beta_fast = 32;
    double beta_slow = 1;
    bool rounds_outwards = true;
  };

  // Throws if it cannot be right.
  void check(Index head_dim) const;

  Rope for_context(Index context) const;

  // Before any scaling.
  double frequency(Index pair) const;

  // What YaRN multiplies `magnitude` by, unless a model says otherwise.
  double default_attention_factor() const;

  double base = 10000;
  Index channels = 0;  // the first ones of a head, which turn
  double factor = 1;
  double attention_factor = 1;
  Index original_context = 0;
  std::optional<Yarn> yarn = {};
  std::vector<double> divisors = {};       // of each frequency, or none
  std::vector<double> long_divisors = {};  // LongRoPE's, in their place if the context is longer than the original
};

}  // namespace tarn

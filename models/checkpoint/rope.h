#pragma once

#include <optional>
#include <vector>

#include "ops/layers.h"

namespace tarn {

// Rotary position embedding (RoPE) and its scaling, as a model's files describe them.
struct RopeConfig {
  // YaRN keeps the frequencies that complete over beta_fast periods within the original context, divides those that
  // complete under beta_slow by `factor`, and blends the ones in between along a linear ramp.
  struct Yarn {
    double beta_fast = 32;
    double beta_slow = 1;
    bool truncate = true;  // the ramp's ends are rounded outwards to whole dimensions
  };

  // Throws if it cannot be right.
  void check(Index head_dim) const;

  // The scaled frequencies. Only LongRoPE's depend on the context.
  Rope for_context(Index context) const;

  // Of a pair of dimensions, before any scaling.
  double frequency(Index pair) const;

  // The attention factor, unless a model states its own. Some weight the logarithm in YaRN's by an `mscale`.
  double default_attention_factor(double mscale = 1) const;

  bool needs_original_context() const { return yarn || !long_freq_factors.empty() || temperature_scale != 0; }

  double theta = 10000;
  Index rotary_dim = 0;         // the first dimensions of a head, which are rotated
  double factor = 1;            // of linear scaling, or of YaRN
  double attention_factor = 1;  // multiplies the sines and cosines
  Index original_context = 0;
  std::optional<Yarn> yarn = {};
  std::vector<double> freq_factors = {};       // a divisor for each frequency; may be empty
  std::vector<double> long_freq_factors = {};  // LongRoPE's, used instead if the context is longer than the original
  double temperature_scale = 0;                // how the queries grow beyond the original context; see QueryScaling
};

}  // namespace tarn

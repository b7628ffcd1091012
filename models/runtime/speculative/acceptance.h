#pragma once

#include <array>

#include "core/basics.h"

namespace tarn {

// Calibrates one proposer's confidences against its recent outcomes, by histogram binning. Every chance here is that of
// a token being accepted given that those before it are.
class Acceptance {
 public:
  void record(double confidence, bool is_accepted);

  double chance(double confidence) const;

  // Of a token that has not been drafted yet. It starts high, so that a proposer is tried.
  double rate() const;

 private:
  static constexpr std::array kBinEdges = {0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97};

  // Sums in which older tokens count for less.
  struct Outcomes {
    void add(double confidence, bool is_accepted);

    double tokens = 0;
    double accepted = 0;
    double expected = 0;
  };

  static Index bin_of(double confidence);

  Outcomes all_;
  std::array<Outcomes, kBinEdges.size() + 1> bins_ = {};
};

}  // namespace tarn

#pragma once

#include <optional>
#include <vector>

#include "app/commands/score/comparison.h"
#include "models/service/service.h"

namespace tarn {

struct ScoredText {
  std::vector<Token> ids;
  bool starts_with_bos = false;
};

struct TextScores {
  std::vector<double> logprobs;               // of each token after the first
  std::optional<Divergence> divergence = {};  // if the service has a reference
};

// In windows of the service's context, with a progress bar.
TextScores score_text(const ScoredText& text, Service& service);

}  // namespace tarn

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "models/runtime/sampler.h"

namespace tarn {

// One answer that a model may give.
struct Label {
  std::string text;
  std::vector<Token> tokens;
  std::vector<double> logprobs = {};  // once scored: of each token, and then of any end
  std::optional<Token> end = {};      // the likeliest token to end it, if its end is scored
};

// Classifies by log-likelihood, as lm-eval does for multiple choice: a label's score is the sum over all its tokens.
//
// If one label's tokens start another's, each label's score includes the answer's ending there. Otherwise none does:
// that would cost a row for each label, and a small model that would rather go on talking gives it a chance that is
// mostly noise.
class LabelScorer {
 public:
  // Any of `ends` ends an answer. Neither list is empty.
  LabelScorer(std::vector<Label> labels, std::vector<Token> ends);

  // For EngineRequest::continuations.
  const std::vector<std::vector<Token>>& continuations() const { return continuations_; }

  // What follows the first `length` tokens of that continuation. Each prefix comes once, and before longer ones.
  void add(Index continuation, Index length, const Distribution& distribution);

  // These are for when all have come.
  const std::vector<Label>& labels() const { return labels_; }
  std::vector<double> shares() const;
  const Label& likeliest() const;  // a tie goes to the first

 private:
  void add_end(Label& label, const Distribution& distribution) const;

  std::vector<Label> labels_;
  std::vector<Token> ends_;  // none unless the ends are scored
  // Indices of labels, in the order of their tokens, so that those which begin alike are neighbours.
  std::vector<size_t> sorted_;
  std::vector<std::vector<Token>> continuations_;
};

}  // namespace tarn

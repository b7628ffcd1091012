#include "models/labels/label_scorer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/portable_math.h"
#include "core/strings.h"

namespace tarn {
namespace {

double score_of(const Label& label) { return std::accumulate(label.logprobs.begin(), label.logprobs.end(), 0.0); }

// The ratio of two probabilities, from their logarithms. Both may be minus infinity.
double relative_to(double largest, double logprob) { return logprob == largest ? 1 : portable::exp(logprob - largest); }

}  // namespace

LabelScorer::LabelScorer(std::vector<Label> labels, std::vector<Token> ends)
    : labels_(std::move(labels)), ends_(std::move(ends)), sorted_(labels_.size()) {
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::sort(sorted_, [&](size_t a, size_t b) { return labels_[a].tokens < labels_[b].tokens; });
  for (size_t i = 0; i < sorted_.size(); ++i) {
    const std::vector<Token>& tokens = labels_[sorted_[i]].tokens;
    if (i + 1 == sorted_.size() || common_prefix(tokens, labels_[sorted_[i + 1]].tokens) < std::ssize(tokens))
      leaves_.push_back(sorted_[i]);
  }
}

std::vector<std::vector<Token>> LabelScorer::continuations() const {
  std::vector<std::vector<Token>> all(leaves_.size());
  std::ranges::transform(leaves_, all.begin(), [&](size_t leaf) { return labels_[leaf].tokens; });
  return all;
}

void LabelScorer::add(Index continuation, Index length, const Distribution& distribution) {
  const std::span<const Token> prefix = std::span(labels_[leaves_[continuation]].tokens).first(length);
  const auto comes_before = [&](size_t i) { return std::ranges::lexicographical_compare(labels_[i].tokens, prefix); };
  for (auto next = std::ranges::partition_point(sorted_, comes_before); next != sorted_.end(); ++next) {
    Label& label = labels_[*next];
    if (common_prefix(label.tokens, prefix) < length) break;
    if (length < std::ssize(label.tokens)) {
      label.logprobs.push_back(distribution.logprob(label.tokens[length]));
    } else {
      add_end(label, distribution);
    }
  }
}

// A tokenizer may have more tokens than its model has.
void LabelScorer::add_end(Label& label, const Distribution& distribution) const {
  const auto logprob = [&](Token end) { return end < distribution.size() ? distribution.logprob(end) : -INFINITY; };
  label.end = std::ranges::max(ends_, {}, logprob);
  const double largest = logprob(label.end);
  double sum = 0;
  for (const Token end : ends_) sum += relative_to(largest, logprob(end));
  label.logprobs.push_back(largest + portable::log(sum));
}

std::vector<double> LabelScorer::shares() const {
  const double largest = score_of(likeliest());
  std::vector<double> all(labels_.size());
  std::ranges::transform(labels_, all.begin(), [&](const Label& one) { return relative_to(largest, score_of(one)); });
  const double sum = std::accumulate(all.begin(), all.end(), 0.0);
  for (double& share : all) share /= sum;
  return all;
}

const Label& LabelScorer::likeliest() const { return *std::ranges::max_element(labels_, {}, score_of); }

}  // namespace tarn

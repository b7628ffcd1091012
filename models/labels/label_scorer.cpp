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

// A tokenizer may have more tokens than its model has.
double logprob_of(const Distribution& distribution, Token token) {
  return token < distribution.size() ? distribution.logprob(token) : -INFINITY;
}

// In order, without those that are the start of another.
std::vector<std::vector<Token>> longest_of(std::vector<std::vector<Token>> all) {
  std::ranges::sort(all);
  std::vector<std::vector<Token>> longest;
  for (size_t i = 0; i < all.size(); ++i) {
    if (i + 1 == all.size() || common_prefix(all[i], all[i + 1]) < std::ssize(all[i])) longest.push_back(all[i]);
  }
  return longest;
}

}  // namespace

LabelScorer::LabelScorer(std::vector<Label> labels, std::vector<Token> ends)
    : labels_(std::move(labels)), sorted_(labels_.size()) {
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::sort(sorted_, [&](size_t a, size_t b) { return labels_[a].tokens < labels_[b].tokens; });
  std::vector<std::vector<Token>> inputs(labels_.size());
  std::ranges::transform(labels_, inputs.begin(), &Label::tokens);
  if (longest_of(inputs).size() < labels_.size()) {
    ends_ = std::move(ends);
  } else {
    for (std::vector<Token>& tokens : inputs) tokens.pop_back();  // nothing after it is asked for
  }
  continuations_ = longest_of(std::move(inputs));
}

void LabelScorer::add(Index continuation, Index length, const Distribution& distribution) {
  const std::span<const Token> prefix = std::span(continuations_[continuation]).first(length);
  const auto comes_before = [&](size_t i) { return std::ranges::lexicographical_compare(labels_[i].tokens, prefix); };
  for (auto next = std::ranges::partition_point(sorted_, comes_before); next != sorted_.end(); ++next) {
    Label& label = labels_[*next];
    if (common_prefix(label.tokens, prefix) < length) break;
    if (length < std::ssize(label.tokens)) {
      label.logprobs.push_back(logprob_of(distribution, label.tokens[length]));
    } else {
      add_end(label, distribution);
    }
  }
}

void LabelScorer::add_end(Label& label, const Distribution& distribution) const {
  const auto logprob = [&](Token end) { return logprob_of(distribution, end); };
  label.end = std::ranges::max(ends_, {}, logprob);
  const double largest = logprob(*label.end);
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

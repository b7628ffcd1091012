#include "models/runtime/sampler.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/portable_math.h"
#include "core/tensor.h"

namespace tarn {
namespace {

struct Candidate {
  float logit;
  Token token;
};

bool likelier(Candidate a, Candidate b) { return a.logit > b.logit || (a.logit == b.logit && a.token < b.token); }

// Fills `best` with the likeliest tokens, in order, through a heap whose top is the worst so far.
void select_top(std::span<const float> logits, std::span<Candidate> best) {
  Token token = 0;
  for (; token < std::ssize(best); ++token) best[token] = {logits[token], token};
  std::ranges::make_heap(best, likelier);
  for (; token < std::ssize(logits); ++token) {
    if (logits[token] <= best.front().logit) continue;
    std::ranges::pop_heap(best, likelier);
    best.back() = {logits[token], token};
    std::ranges::push_heap(best, likelier);
  }
  std::ranges::sort_heap(best, likelier);
}

// SplitMix64's mixing function.
std::uint64_t splitmix64(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
  x = (x ^ x >> 27) * 0x94D049BB133111EBU;
  return x ^ x >> 31;
}

// In [0, 1).
double uniform(std::uint64_t seed, Index position) {
  constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15U;
  return static_cast<double>(splitmix64(splitmix64(seed + kGolden) + (position + 1) * kGolden) >> 11) * 0x1p-53;
}

}  // namespace

void Penalties::apply(std::span<const float> logits, std::span<const Token> tokens, Index prompt_size,
                      std::span<float> out) const {
  const auto repeated = [&](Token token) {
    return logits[token] > 0 ? logits[token] / repeat : logits[token] * repeat;
  };
  const std::span<const Token> answer = tokens.subspan(prompt_size);
  std::ranges::copy(logits, out.begin());
  for (const Token token : tokens.first(prompt_size)) out[token] = static_cast<float>(repeated(token));
  for (const Token token : answer) out[token] = static_cast<float>(repeated(token) - presence);
  for (const Token token : answer) out[token] -= static_cast<float>(frequency);
  for (const auto& [token, bias] : biases) out[token] += static_cast<float>(bias);
  for (const Token token : suppressed) {
    if (token < std::ssize(out)) out[token] = -1e30F;  // finite, in case a schema allows nothing else
  }
}

Distribution::Distribution(std::span<const float> logits, const cpu::Kernels& kernels)
    : logits_(logits), kernels_(kernels), top_logit_(kernels.max(logits.data(), size())) {
  const float total = kernels.exp_sum(logits.data(), size(), top_logit_, 1);
  if (!std::isfinite(total)) {
    throw Error("the model's output is not a number, so its weights or an adapter's are probably damaged",
                "download them again", ErrorCode::kNonFiniteLogits);
  }
  log_total_ = top_logit_ + portable::log(total);
}

Token Distribution::likeliest() const {
  return static_cast<Token>(std::ranges::find(logits_, top_logit_) - logits_.begin());
}

std::vector<Token> Distribution::top(Index count) const {
  std::vector<Candidate> best(std::min(count, size()));
  if (!best.empty()) select_top(logits_, best);
  std::vector<Token> tokens(best.size());
  std::ranges::transform(best, tokens.begin(), &Candidate::token);
  return tokens;
}

Token Distribution::sample(const Sampling& sampling, Index position, std::pmr::memory_resource& scratch) const {
  if (sampling.temperature == 0) return likeliest();
  const double inv_temperature = std::min(1 / sampling.temperature, 1e30);
  // Relative to the likeliest token's.
  const auto weight = [&](Candidate candidate) {
    return portable::exp((double{candidate.logit} - top_logit_) * inv_temperature);
  };

  const bool has_top_k = sampling.top_k > 0 && sampling.top_k < size();
  const Buffer<Candidate> storage(scratch, 1, has_top_k ? sampling.top_k : size());
  std::span<Candidate> candidates = storage.span();
  double total = 0;
  if (has_top_k) {
    select_top(logits_, candidates);
    for (const Candidate candidate : candidates) total += weight(candidate);
  } else {
    // Tokens below this weight together have less than 1 - top_p of the total, so only the others need sorting.
    total = kernels_.exp_sum(logits_.data(), size(), top_logit_, static_cast<float>(inv_temperature));
    const double min_weight =
        std::max({(1 - sampling.top_p) * total / static_cast<double>(size()), sampling.min_p, 1e-30});
    const double min_logit = top_logit_ + std::min(portable::log(min_weight), 0.0) / inv_temperature;
    size_t count = 0;
    for (Token token = 0; token < size(); ++token) {
      if (logits_[token] >= min_logit) candidates[count++] = {logits_[token], token};
    }
    candidates = candidates.first(count);
    if (sampling.top_p < 1) std::ranges::sort(candidates, likelier);
  }

  size_t kept = 0;
  double kept_weight = 0;
  for (const Candidate candidate : candidates) {
    const bool nucleus_is_full = sampling.top_p < 1 && kept_weight >= sampling.top_p * total;
    const bool is_below_min_p = has_top_k && (weight(candidate) < sampling.min_p || weight(candidate) == 0);
    if (kept > 0 && (nucleus_is_full || is_below_min_p)) break;
    kept_weight += weight(candidate);
    ++kept;
  }

  double rest = uniform(sampling.seed, position) * kept_weight;
  for (const Candidate candidate : candidates.first(kept - 1)) {
    rest -= weight(candidate);
    if (rest < 0) return candidate.token;
  }
  return candidates[kept - 1].token;
}

Index sampling_scratch_bytes(Index vocab_size) { return vocab_size * Index{sizeof(float) + sizeof(Candidate)}; }

}  // namespace tarn

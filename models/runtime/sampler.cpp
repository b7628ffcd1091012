#include "models/runtime/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/portable_math.h"
#include "core/tensor.h"

namespace tarn {
namespace {

constexpr Index kMinChunkLogits = 128;
constexpr Index kChunksPerPart = 16;
constexpr Index kCopyTaskLogits = 4096;
constexpr size_t kScanLogits = 32;

// Only a token that is ruled out has a logit below this.
constexpr float kLowestLogit = std::numeric_limits<float>::lowest();

void run_tasks(Backend* backend, Index count, FunctionRef<void(Index index)> task) {
  if (backend != nullptr) return backend->parallel_for_on_host(count, task);
  for (Index index = 0; index < count; ++index) task(index);
}

float inverse_temperature(const Sampling& sampling) {
  return static_cast<float>(std::min(1 / sampling.temperature, 1e30));
}

// The random numbers of one position, from SplitMix64's mixing function.
class RandomNumbers {
 public:
  RandomNumbers(std::uint64_t seed, Index position) : state_(mix(seed + kGolden) + position * kGolden) {}

  // In [0, 1).
  double next() {
    state_ = mix(state_ + kGolden);
    return static_cast<double>(state_ >> 11) * 0x1p-53;
  }

 private:
  static constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15U;

  static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
  }

  std::uint64_t state_;
};

// Lays the items' weights end to end, and returns the item that covers `point`, which becomes relative to that item.
// If rounding has left the point beyond them all, it is the last that has any weight.
template <class Weight>
Index item_at(double& point, Index count, const Weight& weight_of) {
  Index last = 0;
  for (Index item = 0; item < count; ++item) {
    const double weight = weight_of(item);
    if (point < weight) return item;
    point -= weight;
    if (weight > 0) last = item;
  }
  point = INFINITY;
  return last;
}

}  // namespace

void Penalties::apply(std::span<const float> logits, std::span<const Token> tokens, Index prompt_size,
                      std::span<float> out, Backend* backend) const {
  const auto repeated = [&](Token token) {
    return logits[token] > 0 ? logits[token] / repeat : logits[token] * repeat;
  };
  const std::span<const Token> answer = tokens.subspan(prompt_size - answer_tokens_in_prompt);
  run_tasks(backend, ceil_div(std::ssize(logits), kCopyTaskLogits), [&](Index task) {
    const Index first = task * kCopyTaskLogits;
    std::copy_n(&logits[first], std::min(kCopyTaskLogits, std::ssize(logits) - first), &out[first]);
  });
  for (const Token token : tokens.first(prompt_size)) out[token] = static_cast<float>(repeated(token));
  for (const Token token : answer) out[token] = static_cast<float>(repeated(token) - presence);
  for (const Token token : answer) out[token] -= static_cast<float>(frequency);
  for (const auto& [token, bias] : biases) out[token] += static_cast<float>(bias);
  for (const Token token : suppressed) {
    if (token < std::ssize(out)) out[token] = -1e30F;  // finite, in case a schema allows nothing else
  }
}

struct Distribution::Candidate {
  static bool likelier(Candidate a, Candidate b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
  }

  float logit;
  Token token;
};

// Top-p and min-p over the whole vocabulary, with no sort. It draws a token, and weighs those that are likelier. If
// they already fill the nucleus, the token lies outside it, and the next draw is among just those. So each rejection
// halves what is left, on average.
class Distribution::RejectionSampler {
 public:
  RejectionSampler(const Distribution& distribution, const Sampling& sampling)
      : from_(distribution), sampling_(sampling), factor_(inverse_temperature(sampling)) {}

  Token sample(RandomNumbers random) {
    const auto end = static_cast<Token>(from_.size());
    const double min_logit = from_.top_logit_ + std::min(portable::log(sampling_.min_p), 0.0) / factor_;
    const double nucleus = sampling_.top_p < 1 ? sampling_.top_p * keep_likelier_than({kLowestLogit, end}) : INFINITY;
    if (sampling_.top_p >= 1 || sampling_.min_p > 0)
      keep_likelier_than({static_cast<float>(std::max<double>(min_logit, kLowestLogit)), end});
    for (;;) {
      const Token token = token_at(random.next() * total_);
      if (total_ <= nucleus) return token;
      const double likelier = keep_likelier_than({from_.logits_[token], token});
      if (likelier < nucleus || likelier == 0) return token;
    }
  }

 private:
  // Returns the weight of those tokens.
  double keep_likelier_than(Candidate bound) {
    bound_ = bound;
    above_bound_ = std::nextafter(bound.logit, INFINITY);
    from_.for_each_part([&](Index first, Index end) {
      for (Index chunk = first; chunk < end; ++chunk)
        weights_[chunk] = from_.maxima_[chunk] < bound.logit ? 0 : weight_of(from_.chunks(chunk, 1));
    });
    total_ = std::accumulate(weights_.begin(), weights_.begin() + from_.num_chunks_, 0.0);
    return total_;
  }

  // Of the kept tokens among these, relative to the likeliest token's. Only lower ids win a tie with the bound.
  float weight_of(std::span<const float> logits) const {
    const auto sum = [&](std::span<const float> some, float floor) {
      return some.empty() ? 0 : from_.kernels_.exp_sum(some.data(), std::ssize(some), from_.top_logit_, factor_, floor);
    };
    const Index first_token = logits.data() - from_.logits_.data();
    const Index lower_ids = std::clamp<Index>(bound_.token - first_token, 0, std::ssize(logits));
    return sum(logits.first(lower_ids), bound_.logit) + sum(logits.subspan(lower_ids), above_bound_);
  }

  Token token_at(double point) const {
    const Index chunk = item_at(point, from_.num_chunks_, [&](Index i) { return weights_[i]; });
    const std::span<const float> logits = from_.chunks(chunk, 1);
    const Index within = item_at(point, std::ssize(logits), [&](Index i) {
      return logits[i] < bound_.logit ? 0 : weight_of(logits.subspan(i, 1));
    });
    return static_cast<Token>(chunk * from_.chunk_size_ + within);
  }

  const Distribution& from_;
  const Sampling& sampling_;
  float factor_;
  Candidate bound_ = {};
  float above_bound_ = 0;
  PerChunk weights_ = {};  // of the kept tokens
  double total_ = 0;
};

// Each part is read once: its exponentials are summed relative to its own largest logit, and rescaled afterwards.
Distribution::Distribution(std::span<const float> logits, const cpu::Kernels& kernels, Backend* backend)
    : logits_(logits),
      kernels_(kernels),
      backend_(backend),
      chunk_size_(std::max(round_up(ceil_div(size(), kMaxChunks), cpu::kPartialSums), kMinChunkLogits)),
      num_chunks_(ceil_div(size(), chunk_size_)) {
  std::array<float, kMaxChunks / kChunksPerPart> tops = {};
  std::array<float, kMaxChunks / kChunksPerPart> sums = {};
  for_each_part([&](Index first, Index end) {
    float top = kLowestLogit;
    for (Index chunk = first; chunk < end; ++chunk) {
      const std::span<const float> values = chunks(chunk, 1);
      maxima_[chunk] = kernels.max(values.data(), std::ssize(values));
      top = std::max(top, maxima_[chunk]);
    }
    const std::span<const float> part = chunks(first, end - first);
    tops[first / kChunksPerPart] = top;
    sums[first / kChunksPerPart] = kernels.exp_sum(part.data(), std::ssize(part), top, 1, kLowestLogit);
  });
  const Index parts = ceil_div(num_chunks_, kChunksPerPart);
  top_logit_ = kernels.max(tops.data(), parts);
  double total = 0;
  for (Index part = 0; part < parts; ++part)
    total += double{sums[part]} * kernels.exp_sum(&tops[part], 1, top_logit_, 1, kLowestLogit);
  if (!(total > 0)) {
    throw Error("the model's output is not a number, so its weights or an adapter's are probably damaged",
                "download them again", ErrorCode::kNonFiniteLogits);
  }
  log_total_ = top_logit_ + portable::log(total);
}

Token Distribution::likeliest() const {
  const Index chunk = std::ranges::find(maxima_, top_logit_) - maxima_.begin();
  return static_cast<Token>(std::ranges::find(logits_.subspan(chunk * chunk_size_), top_logit_) - logits_.begin());
}

std::vector<Token> Distribution::top(Index count) const {
  std::vector<Candidate> best(std::min(count, size()));
  if (!best.empty()) select_top(best);
  std::vector<Token> tokens(best.size());
  std::ranges::transform(best, tokens.begin(), &Candidate::token);
  return tokens;
}

Token Distribution::sample(const Sampling& sampling, Index position, std::pmr::memory_resource& scratch) const {
  if (sampling.temperature == 0) return likeliest();
  RandomNumbers random(sampling.seed, position);
  if (sampling.top_k > 0 && sampling.top_k < size()) return sample_top_k(sampling, random.next(), scratch);
  return RejectionSampler(*this, sampling).sample(random);
}

std::span<const float> Distribution::chunks(Index first, Index count) const {
  return logits_.subspan(first * chunk_size_, std::min(count * chunk_size_, size() - first * chunk_size_));
}

void Distribution::for_each_part(FunctionRef<void(Index first_chunk, Index end_chunk)> work) const {
  run_tasks(backend_, ceil_div(num_chunks_, kChunksPerPart),
            [&](Index part) { work(part * kChunksPerPart, std::min((part + 1) * kChunksPerPart, num_chunks_)); });
}

// Fills `best` with the likeliest tokens, in order, through a heap whose top is the worst so far. It reads only about
// as many chunks as it wants tokens, and most of those with SIMD.
void Distribution::select_top(std::span<Candidate> best) const {
  float floor = -INFINITY;
  if (const Index k = std::ssize(best); k <= num_chunks_) {
    // None of the top k tokens is below the kth largest of the chunks' maxima.
    PerChunk largest;
    std::partial_sort_copy(maxima_.begin(), maxima_.begin() + num_chunks_, largest.begin(), largest.begin() + k,
                           std::greater());
    floor = largest[k - 1];
  }
  size_t held = 0;
  const auto offer = [&](std::span<const float> logits) {
    if (kernels_.max(logits.data(), std::ssize(logits)) < floor) return;
    for (const float& logit : logits) {
      if (logit < floor) continue;
      if (held == best.size()) std::ranges::pop_heap(best.first(held--), Candidate::likelier);
      best[held++] = {logit, static_cast<Token>(&logit - logits_.data())};
      std::ranges::push_heap(best.first(held), Candidate::likelier);
      if (held == best.size()) floor = std::nextafter(best.front().logit, INFINITY);  // later ids lose a tie
    }
  };
  for (Index chunk = 0; chunk < num_chunks_; ++chunk) {
    if (maxima_[chunk] < floor) continue;
    const std::span<const float> logits = chunks(chunk, 1);
    for (size_t first = 0; first < logits.size(); first += kScanLogits)
      offer(logits.subspan(first, std::min(kScanLogits, logits.size() - first)));
  }
  std::ranges::sort_heap(best, Candidate::likelier);
}

Token Distribution::sample_top_k(const Sampling& sampling, double random, std::pmr::memory_resource& scratch) const {
  const Buffer<Candidate> best(scratch, 1, sampling.top_k);
  select_top(best.span());
  const float factor = inverse_temperature(sampling);
  // Relative to the likeliest token's.
  const auto weight_of = [&](Index rank) {
    return kernels_.exp_sum(&best.data()[rank].logit, 1, top_logit_, factor, kLowestLogit);
  };
  double total = 0;
  for (Index rank = 0; rank < best.size(); ++rank) total += weight_of(rank);

  const double nucleus = sampling.top_p < 1 ? sampling.top_p * total : INFINITY;
  Index kept = 1;
  double kept_weight = 1;
  for (; kept < best.size() && kept_weight < nucleus && weight_of(kept) >= sampling.min_p; ++kept)
    kept_weight += weight_of(kept);
  double point = random * kept_weight;
  return best.data()[item_at(point, kept, weight_of)].token;
}

Index sampling_scratch_bytes(Index vocab_size) { return vocab_size * Index{2 * sizeof(float) + sizeof(Token)}; }

}  // namespace tarn

#pragma once

#include <array>
#include <memory_resource>
#include <span>
#include <vector>

#include "ops/backend.h"
#include "ops/cpu/kernels/kernels.h"

namespace tarn {

// Applied in this order.
struct Sampling {
  double temperature = 0.8;  // zero is greedy decoding
  Index top_k = 40;          // zero keeps all
  double top_p = 0.95;
  double min_p = 0.05;
  std::uint64_t seed = 0;
};

// Changes to the logits, before sampling.
struct Penalties {
  double repeat = 1;     // as in transformers: divides a logit, or multiplies a negative one, if its token is anywhere
  double presence = 0;   // as in OpenAI's interface: is subtracted if the token is in the answer so far
  double frequency = 0;  // is subtracted for each time that it is
  std::vector<std::pair<Token, double>> biases = {};
  std::vector<Token> suppressed = {};  // ids beyond the vocabulary are ignored
  Index answer_tokens_in_prompt = 0;   // at its end, for an answer that is continued

  bool change_nothing() const {
    return repeat == 1 && presence == 0 && frequency == 0 && biases.empty() && suppressed.empty();
  }
  void apply(std::span<const float> logits, std::span<const Token> tokens, Index prompt_size, std::span<float> out,
             Backend* backend = nullptr) const;
};

// The softmax of one position's logits.
//
// It keeps the largest logit of each chunk of the vocabulary, so that a search passes over most chunks. What must read
// every logit is divided among threads, in parts that depend on the vocabulary's size alone, and so do the bits.
class Distribution {
 public:
  // Throws if the logits are not numbers. Without a back end, the calling thread does all the work.
  Distribution(std::span<const float> logits, const cpu::Kernels& kernels, Backend* backend = nullptr);

  Index size() const { return std::ssize(logits_); }
  std::span<const float> logits() const { return logits_; }
  double logprob(Token token) const { return logits_[token] - log_total_; }

  // Here and in sample(), ties go to the lower id.
  Token likeliest() const;
  std::vector<Token> top(Index count) const;

  // The random numbers depend on the seed and the position alone, so neither batching nor a restart changes a draw.
  Token sample(const Sampling& sampling, Index position, std::pmr::memory_resource& scratch) const;

 private:
  static constexpr Index kMaxChunks = 1024;
  using PerChunk = std::array<float, kMaxChunks>;

  struct Candidate;
  class RejectionSampler;

  std::span<const float> chunks(Index first, Index count) const;
  void for_each_part(FunctionRef<void(Index first_chunk, Index end_chunk)> work) const;
  void select_top(std::span<Candidate> best) const;
  Token sample_top_k(const Sampling& sampling, double random, std::pmr::memory_resource& scratch) const;

  std::span<const float> logits_;
  const cpu::Kernels& kernels_;
  Backend* backend_;
  Index chunk_size_;
  Index num_chunks_;
  PerChunk maxima_ = {};
  float top_logit_;
  double log_total_;
};

// The most scratch that choosing a token takes: the penalized logits, and the candidates of Distribution::sample.
Index sampling_scratch_bytes(Index vocab_size);

}  // namespace tarn

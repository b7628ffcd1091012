#include "models/runtime/sequence_draft.h"

#include <cmath>
#include <limits>

#include "core/error.h"
#include "core/strings.h"

namespace tarn {

SequenceDraft::SequenceDraft(const ModelRunner& target, const DraftSlot& slot, const Prospects& prospects)
    : target_(target),
      sequence_(*slot.sequence),
      max_tokens_(slot.max_tokens),
      prospects_(prospects),
      constraint_(sequence_.request.constraint),
      chances_{{}, slot.rows_lost_on_rejection} {}

void SequenceDraft::add(Token token, double confidence) {
  if (token >= target_.config().vocab_size) return end();  // a tokenizer may have more tokens than the model has
  // Nothing follows an end token, so its row would be wasted.
  if (contains(sequence_.request.end_tokens, token) || (constraint_ && !constraint_->allows(token))) return end();
  if (constraint_) constraint_->accept(token);
  if (tokens_.empty()) tokens_ = sequence_.request.prompt;
  tokens_.push_back(token);
  confidences_.push_back(confidence);
  chances_.chances.push_back(prospects_.acceptance.chance(confidence));
  ++attempts_;
  wants_more_ = is_another_token_worthwhile();
}

void SequenceDraft::end() {
  ++attempts_;
  wants_more_ = false;
}

bool SequenceDraft::is_another_token_worthwhile() const {
  const auto& [speedup, acceptance, time_per_token] = prospects_;
  const Index size = std::ssize(confidences_);
  if (size == max_tokens_) return false;
  if (time_per_token == 0) return true;
  return speedup.if_extended(chances_, max_tokens_ - size, acceptance.rate(), time_per_token) >
         speedup.of(chances_, time_per_token * static_cast<double>(size));
}

void SequenceDraft::add_sampled(std::span<const float> logits) {
  if (constraint_ && !constraint_->can_go_on()) return end();
  const Index vocab_size = target_.config().vocab_size;
  target_.memory().set_operation("sample");
  Floats padded;
  if (std::ssize(logits) < vocab_size) {
    padded = Floats(target_.memory().on_host(Pool::kTemporaries), 1, vocab_size);
    std::ranges::fill(padded.span(), -std::numeric_limits<float>::infinity());
    std::ranges::copy(logits, padded.data());
    logits = padded.span();
  }
  try {
    Backend& backend = target_.decoder().backend();
    backend.parallel_region([&] {
      const Distribution distribution(logits.first(vocab_size), target_.kernels(), &backend);
      const SampledToken next = sample_next(sequence_, tokens(), constraint(), distribution, target_);
      add(next.token, std::exp(next.logprob));
    });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNonFiniteLogits) throw;
    end();
  }
}

Index draft_sampling_scratch_bytes(Index vocab_size) {
  return sampling_scratch_bytes(vocab_size) + vocab_size * Index{sizeof(float)};
}

}  // namespace tarn

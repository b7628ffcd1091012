#pragma once

#include <vector>

#include "core/tensor.h"
#include "models/service/service.h"

namespace tarn {

// How a model's predictions differ from its reference's. The vectors have a value for each scored token.
struct Divergence {
  std::vector<double> kl;  // KL(reference || model) in nats; infinite if only the model rules a token out
  std::vector<double> reference_logprobs;
  Index top1_agreements = 0;
};

// Runs a service's reference engine a little ahead of its main one, and compares their predictions as they come. So it
// holds only a few positions' logits, however long the text is.
//
// If one model pads its vocabulary further, both distributions are taken over the ids that the two have in common.
class ReferenceComparison {
 public:
  static constexpr Index kLead = kLogitRows;  // the most positions that the reference may be ahead

  explicit ReferenceComparison(Service& service);

  void submit(const EngineRequest& request);
  void advance_to(Index horizon);

  // With the main engine's prediction at a position that the reference has reached.
  void compare(const TokenEvent& event);

  const Divergence& divergence() const { return divergence_; }

 private:
  Engine& reference_;
  const ModelRunner& model_;
  Index shared_vocab_size_;
  Buffer<float> logits_;  // the reference's, by position modulo kLead
  Divergence divergence_;
};

}  // namespace tarn

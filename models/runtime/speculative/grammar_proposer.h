#pragma once

#include "models/runtime/speculative/proposer.h"

namespace tarn {

// Proposes the text that a request's grammar forces, such as the names of an object's members. The model still chooses
// how that text is split into tokens, so they are verified like any draft.
class GrammarProposer final : public Proposer {
 public:
  void propose(std::span<Draft* const> drafts) override;
};

}  // namespace tarn

#pragma once

#include <map>

#include "models/runtime/speculative/proposer.h"

namespace tarn {

// Prompt lookup (n-gram) speculative decoding: it finds an earlier occurrence of the sequence's last few tokens, and
// proposes what followed there. The longer the match, the more confident it is.
class NgramProposer final : public Proposer {
 public:
  void propose(std::span<Draft* const> drafts) override;
  void release(RequestId id) override { copies_.erase(id); }

 private:
  // Where a sequence last copied a long passage: the token at `position` was expected to be that at `source`.
  struct Copy {
    Index source = 0;
    Index position = 0;
  };

  struct Match {
    Index end = 0;
    Index length = 0;
  };

  static Match find_match(std::span<const Token> tokens, Copy copy);

  std::map<RequestId, Copy> copies_;
};

}  // namespace tarn

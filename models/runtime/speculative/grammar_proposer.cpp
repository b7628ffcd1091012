#include "models/runtime/speculative/grammar_proposer.h"

namespace tarn {
namespace {

constexpr double kForcedConfidence = 0.9;
constexpr double kLastForcedConfidence = 0.7;  // the model may prefer a token that goes on beyond the forced text

}  // namespace

void GrammarProposer::propose(std::span<Draft* const> drafts) {
  for (Draft* draft : drafts) {
    if (draft->constraint() == nullptr) continue;
    const std::vector<Token> forced = draft->constraint()->forced_tokens();
    for (size_t i = 0; i < forced.size() && draft->wants_more(); ++i)
      draft->add(forced[i], i + 1 < forced.size() ? kForcedConfidence : kLastForcedConfidence);
  }
}

}  // namespace tarn

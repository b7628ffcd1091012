#include "models/runtime/speculative/ngram_proposer.h"

#include "core/strings.h"

namespace tarn {
namespace {

constexpr Index kMinNgram = 2;
constexpr Index kMaxNgram = 32;  // longer ones predict no better
constexpr Index kLongNgram = 8;

// After an edit, a copy tends to go on near where it broke off. A match there counts as if it were longer.
constexpr Index kMaxEditTokens = 12;
constexpr Index kResumedCopyBonus = 4;

double confidence_in_ngram(Index length) { return static_cast<double>(length - 1) / static_cast<double>(length + 2); }

}  // namespace

// The longest earlier occurrence of the last tokens, and of equally long ones the latest.
NgramProposer::Match NgramProposer::find_match(std::span<const Token> tokens, Copy copy) {
  const bool may_resume = copy.source > 0 && std::ssize(tokens) - copy.position <= kMaxEditTokens;
  Match best;
  for (Index end = std::ssize(tokens) - 1; end > 0 && best.length < kMaxNgram; --end) {
    Index length = 0;
    while (length < std::min(end, kMaxNgram) && tokens[end - 1 - length] == tokens.rbegin()[length]) ++length;
    if (length > 0 && may_resume && end >= copy.source && end - copy.source <= kMaxEditTokens)
      length += kResumedCopyBonus;
    if (length > best.length) best = {end, length};
  }
  return best;
}

void NgramProposer::propose(std::span<Draft* const> drafts) {
  for (Draft* draft : drafts) {
    const std::span<const Token> tokens = draft->tokens();
    Copy& copy = copies_[draft->id()];
    if (copy.source > 0) {
      const Index copied = common_prefix(tokens.subspan(copy.source), tokens.subspan(copy.position));
      copy = {copy.source + copied, copy.position + copied};
    }
    const Match match = find_match(tokens, copy);
    if (match.length >= kLongNgram) copy = {match.end, std::ssize(tokens)};
    // The source may run into the draft itself, which then repeats.
    for (Index i = 0; match.length >= kMinNgram && draft->wants_more(); ++i)
      draft->add(draft->tokens()[match.end + i], confidence_in_ngram(match.length + i));
  }
}

}  // namespace tarn

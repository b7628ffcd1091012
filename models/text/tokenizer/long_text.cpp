#include "models/text/tokenizer/long_text.h"

#include <algorithm>

#include "models/text/tokenizer/vocabulary.h"

namespace tarn {
namespace {

constexpr size_t kMarginsPerWindow = 8;
static_assert(kMergeWindowBytes / kMarginsPerWindow >= kMaxTokenBytes);

// Tokens are a text's BPE if and only if each two neighbours are the BPE of their own text: the first merge across a
// boundary would also happen between those two alone. So a window starts at a token of the one before, and if it finds
// that token again, the two join into the BPE of both. Returns false if it does not.
bool try_windows_of(size_t size, std::string_view text, MergeWindow merge, std::vector<Token>& out) {
  std::vector<PlacedToken> tokens;
  const auto end_of_token_at = [&](size_t at) {
    const auto next = std::ranges::upper_bound(tokens, at, {}, &PlacedToken::start);
    return next == tokens.end() ? std::min(size, text.size()) : next->start;
  };
  for (size_t first_size = 0;;) {
    tokens.clear();
    merge(text.substr(0, size), tokens);
    if (first_size > 0 && end_of_token_at(0) != first_size) return false;
    // The last tokens are left to the next window, since what follows may change them.
    size_t cut = text.size();
    if (text.size() > size) {
      const auto beyond = std::ranges::upper_bound(tokens, size - size / kMarginsPerWindow, {}, &PlacedToken::start);
      if (beyond == tokens.begin() || std::prev(beyond)->start == 0) return false;
      cut = std::prev(beyond)->start;
    }
    for (const PlacedToken& placed : tokens) {
      if (placed.start < cut) out.push_back(placed.token);
    }
    if (cut == text.size()) return true;
    first_size = end_of_token_at(cut) - cut;
    text.remove_prefix(cut);
  }
}

}  // namespace

void merge_in_windows(std::string_view text, MergeWindow merge, std::vector<Token>& out) {
  const size_t before = out.size();
  for (size_t size = kMergeWindowBytes; !try_windows_of(size, text, merge, out); size *= 4) out.resize(before);
}

}  // namespace tarn

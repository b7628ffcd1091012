#pragma once

#include <string_view>
#include <vector>

#include "core/basics.h"
#include "core/function_ref.h"

// BPE takes tens of bytes for each byte that it merges at once, so a long text is merged in overlapping windows.
namespace tarn {

inline constexpr size_t kMergeWindowBytes = 32768;

// A token, and where it starts in what was merged. Those that spell one character between them may share its start.
struct PlacedToken {
  Token token;
  size_t start;
};

// Appends the tokens of a window, which may end within a character.
using MergeWindow = FunctionRef<void(std::string_view window, std::vector<PlacedToken>& tokens)>;

// Appends exactly the tokens that merging the whole text at once would give.
void merge_in_windows(std::string_view text, MergeWindow merge, std::vector<Token>& out);

}  // namespace tarn

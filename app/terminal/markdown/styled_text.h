#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/basics.h"

// Text with its styles, as a terminal shows it.
namespace tarn::markdown {

// A set of the bits below.
using Style = unsigned;
inline constexpr Style kPlain = 0, kBold = 1, kDim = 2, kItalic = 4, kUnderline = 8, kStrikethrough = 16, kCode = 32;

struct StyledChar {
  char32_t code_point;
  Style style;
};

using StyledText = std::vector<StyledChar>;

StyledText styled(std::string_view text, Style style = kPlain);
void append(StyledText& text, const StyledText& more);
StyledText repeated(char32_t code_point, Index count, Style style = kPlain);
StyledText with_style(StyledText text, Style style);

// Whether it takes two columns, as ideographs and most emoji do.
bool is_wide(char32_t code_point);
// The columns that a code point adds after the one before it, with which it may form one emoji.
Index added_width(char32_t previous, char32_t code_point);
Index display_width(const StyledText& text);

// UTF-8 with SGR escape sequences. It ends in the plain style, in case the program ends before its next write.
std::string to_ansi(const StyledText& text, bool has_colors);

}  // namespace tarn::markdown

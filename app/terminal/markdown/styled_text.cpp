#include "app/terminal/markdown/styled_text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/utf8.h"

namespace tarn::markdown {
namespace {

// Select Graphic Rendition, from any other style.
std::string sgr(Style style, bool has_colors) {
  const std::array<std::pair<Style, const char*>, 6> parameters = {{{kBold, ";1"},
                                                                    {kDim, ";2"},
                                                                    {kItalic, ";3"},
                                                                    {kUnderline, ";4"},
                                                                    {kStrikethrough, ";9"},
                                                                    {kCode, has_colors ? ";36" : ";4"}}};
  std::string sequence = "\x1B[0";
  for (const auto& [bit, parameter] : parameters) {
    if ((style & bit) != 0) sequence += parameter;
  }
  return sequence + "m";
}

}  // namespace

StyledText styled(std::string_view text, Style style) {
  StyledText result;
  for (const char32_t code_point : decode_utf8(text)) result.push_back({code_point, style});
  return result;
}

void append(StyledText& text, const StyledText& more) { text.insert(text.end(), more.begin(), more.end()); }

StyledText repeated(char32_t code_point, Index count, Style style) {
  return StyledText(std::max<Index>(count, 0), {code_point, style});
}

StyledText with_style(StyledText text, Style style) {
  for (StyledChar& character : text) character.style |= style;
  return text;
}

bool is_wide(char32_t code_point) { return utf8proc_charwidth(code_point) == 2; }

Index added_width(char32_t previous, char32_t code_point) {
  constexpr char32_t kZeroWidthJoiner = 0x200D, kEmojiSelector = 0xFE0F, kFirstSymbol = 0x2190;
  const bool is_skin_tone = code_point >= 0x1F3FB && code_point <= 0x1F3FF;
  if (previous == kZeroWidthJoiner && code_point >= kFirstSymbol) return 0;
  if (is_skin_tone && is_wide(previous)) return 0;
  if (code_point == kEmojiSelector) return is_wide(previous) ? 0 : 1;
  return utf8proc_charwidth(code_point);
}

Index display_width(const StyledText& text) {
  Index width = 0;
  char32_t previous = ' ';
  for (const StyledChar& character : text)
    width += added_width(std::exchange(previous, character.code_point), character.code_point);
  return width;
}

std::string to_ansi(const StyledText& text, bool has_colors) {
  std::string bytes;
  Style current = kPlain;
  for (const StyledChar& character : text) {
    if (std::exchange(current, character.style) != character.style) bytes += sgr(current, has_colors);
    bytes += encode_utf8(character.code_point);
  }
  return current == kPlain ? bytes : bytes + sgr(kPlain, has_colors);
}

}  // namespace tarn::markdown

#pragma once

#include <cstdint>

#include "app/terminal/markdown/styled_text.h"

namespace tarn::markdown {

// What becomes of a word that no row can hold.
enum class LongWords {
  kOverflow,  // the terminal wraps it, so that a URL still copies in one piece
  kSplit,
};

// Greedy word wrap of one paragraph, by display width, as its text arrives. A row may also end beside an ideograph or
// an emoji, but never inside a grapheme cluster or before closing punctuation.
class WordWrapper {
 public:
  WordWrapper() = default;
  // The cursor is at `column`, and each further row begins with `indent`.
  WordWrapper(Index column, StyledText indent, LongWords long_words);

  // These return the words whose places are now known, with newlines. The width may change between calls.
  StyledText push(const StyledText& text, Index columns);
  StyledText finish(Index columns);

 private:
  void add(StyledChar character, Index columns);
  void place_word(Index columns);
  void begin_row();

  Index column_ = 0;
  StyledText indent_;
  LongWords long_words_ = LongWords::kOverflow;

  StyledText placed_;
  StyledText spaces_;  // before word_, and dropped if that begins a row
  StyledText word_;
  Index word_width_ = 0;
  bool is_row_empty_ = true;
  bool is_overflowing_ = false;  // word_ is the rest of a long one

  char32_t previous_ = ' ';
  char32_t cluster_base_ = ' ';  // the first code point of the last grapheme cluster
  std::int32_t cluster_state_ = 0;
};

// The rows of a whole paragraph; there is at least one.
std::vector<StyledText> wrap(const StyledText& text, Index columns, LongWords long_words,
                             const StyledText& indent = {});

}  // namespace tarn::markdown

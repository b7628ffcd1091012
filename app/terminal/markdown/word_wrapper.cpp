#include "app/terminal/markdown/word_wrapper.h"

#include <utf8proc.h>

#include <utility>

namespace tarn::markdown {
namespace {

bool is_hangul_syllable(char32_t code_point) { return code_point >= U'가' && code_point <= U'힣'; }

// Chinese and Japanese have no spaces, so their rows end between characters. Korean has them.
bool may_break_between(char32_t before, char32_t after) {
  if ((!is_wide(before) && !is_wide(after)) || is_hangul_syllable(before) || is_hangul_syllable(after)) return false;
  const utf8proc_category_t left = utf8proc_category(before), right = utf8proc_category(after);
  const bool opens = left == UTF8PROC_CATEGORY_PS || left == UTF8PROC_CATEGORY_PI;
  const bool closes = right == UTF8PROC_CATEGORY_PE || right == UTF8PROC_CATEGORY_PF || right == UTF8PROC_CATEGORY_PO;
  return !opens && !closes;
}

}  // namespace

WordWrapper::WordWrapper(Index column, StyledText indent, LongWords long_words)
    : column_(column), indent_(std::move(indent)), long_words_(long_words) {}

StyledText WordWrapper::push(const StyledText& text, Index columns) {
  for (const StyledChar& character : text) add(character, columns);
  return std::exchange(placed_, {});
}

StyledText WordWrapper::finish(Index columns) {
  place_word(columns);
  return std::exchange(placed_, {});
}

void WordWrapper::add(StyledChar character, Index columns) {
  const char32_t code_point = character.code_point;
  const bool begins_cluster = utf8proc_grapheme_break_stateful(previous_, code_point, &cluster_state_);
  if (code_point == '\n') {
    place_word(columns);
    begin_row();
  } else if (code_point == ' ' || code_point == '\t') {
    place_word(columns);
    if (!is_row_empty_) spaces_.push_back({' ', character.style});
  } else {
    const Index width = added_width(previous_, code_point);
    if (begins_cluster && may_break_between(cluster_base_, code_point)) {
      place_word(columns);
    } else if (begins_cluster && !word_.empty() && display_width(indent_) + word_width_ + width > columns) {
      place_word(columns);
      is_overflowing_ = long_words_ == LongWords::kOverflow;
    }
    word_.push_back(character);
    word_width_ += width;
  }
  previous_ = code_point;
  if (begins_cluster) cluster_base_ = code_point;
}

void WordWrapper::place_word(Index columns) {
  if (word_.empty()) return;
  if (!is_row_empty_ && !is_overflowing_ && column_ + std::ssize(spaces_) + word_width_ > columns) begin_row();
  column_ += std::ssize(spaces_) + std::exchange(word_width_, 0);
  append(placed_, std::exchange(spaces_, {}));
  append(placed_, std::exchange(word_, {}));
  is_row_empty_ = is_overflowing_ = false;
}

void WordWrapper::begin_row() {
  placed_.push_back({'\n', kPlain});
  append(placed_, indent_);
  column_ = display_width(indent_);
  spaces_.clear();
  is_row_empty_ = true;
}

std::vector<StyledText> wrap(const StyledText& text, Index columns, LongWords long_words, const StyledText& indent) {
  WordWrapper wrapper(0, indent, long_words);
  StyledText wrapped = wrapper.push(text, columns);
  append(wrapped, wrapper.finish(columns));
  std::vector<StyledText> rows(1);
  for (const StyledChar& character : wrapped) {
    if (character.code_point == '\n') {
      rows.emplace_back();
    } else {
      rows.back().push_back(character);
    }
  }
  return rows;
}

}  // namespace tarn::markdown

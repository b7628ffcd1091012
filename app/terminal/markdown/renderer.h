#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "app/terminal/markdown/blocks.h"
#include "app/terminal/markdown/table.h"
#include "app/terminal/markdown/word_wrapper.h"
#include "core/utf8.h"

namespace tarn::markdown {

// Turns Markdown into a terminal's bytes as it streams.
//
// It holds back only what it cannot yet place: a word, a line's markers, a span that is not yet closed, or a table's
// row. Every decision is made one code point at a time, so the bytes do not depend on how the text was split. Only a
// table ever moves the cursor back. Each line of the source begins a line on the screen, as a poem needs.
class Renderer {
 public:
  // `base_style` is added to all of the text.
  explicit Renderer(bool has_colors, Style base_style = kPlain) : has_colors_(has_colors), base_style_(base_style) {}

  // Applies to the text that follows.
  void resize(WindowSize window) { window_ = window; }

  // Takes up a text that an earlier renderer showed, and returns the part to show again: its unfinished line.
  std::string resume(std::string_view earlier);

  // Control characters in the text are spelled out.
  std::string push(std::string_view text);

  // Shows what was held back, and ends the last line.
  std::string finish();

 private:
  // What becomes of the rest of the current line.
  enum class State { kUndecided, kText, kVerbatim, kHeldWhole };

  void add(char32_t code_point);
  void classify_line(bool is_whole);
  void end_line();

  void begin_code_line(bool is_whole);
  void begin_verbatim(std::string_view text);
  void begin_text(const LineStart& start);
  void add_text(char32_t code_point);
  void end_text();
  void add_table_line(std::string_view row);
  void end_table();

  void write_rule(std::string_view label = {});
  void write_line(const StyledText& text);
  void write(const StyledText& text);

  bool has_colors_;
  Style base_style_;
  WindowSize window_;
  Utf8Stream utf8_;
  std::string output_;

  State state_ = State::kUndecided;
  std::string line_;  // so far, but for what kText adds
  std::string text_;  // not yet parsed, in kText
  Style text_style_ = kPlain;
  WordWrapper wrapper_;

  bool is_in_list_ = false;
  bool is_in_formula_ = false;
  std::optional<CodeFence> fence_;
  std::optional<std::string> table_header_;  // a whole line, which is one if a delimiter row follows it
  std::optional<Table> table_;
};

}  // namespace tarn::markdown

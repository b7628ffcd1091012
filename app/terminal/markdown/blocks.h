#pragma once

#include <optional>

#include "app/terminal/markdown/styled_text.h"

// Markdown's block structure, one line at a time. md4c cannot give it, since it parses only whole documents, in which a
// later line may change the meaning of those that are already on the screen.
namespace tarn::markdown {

// The markers that a line begins with.
struct LineStart {
  StyledText prefix = {};          // what stands for its indentation, quote marks and list markers
  StyledText hanging_indent = {};  // as wide, for the further rows of a wrapped line
  Index indentation = 0;
  bool is_quoted = false;
  bool is_list_item = false;
  Index heading_level = 0;
  std::string_view rest;

  // Whether more of the line could add to the markers, or make it a thematic break, or open code or a formula.
  bool is_undecided() const;
};

LineStart parse_line_start(std::string_view line);

// Such as "---" and "* * *", and the "===" under a heading.
bool is_thematic_break(std::string_view line);

// LaTeX's display math, between lines of "$$", or of "\[" and "\]". It cannot have a blank line.
bool opens_formula(std::string_view line);
bool closes_formula(std::string_view line);

enum class Alignment { kLeft, kCenter, kRight };

// Of each column; nothing unless the line is a table's delimiter row, such as "|---|--:|".
std::optional<std::vector<Alignment>> parse_delimiter_row(std::string_view line);

// The line that opens a fenced code block.
class CodeFence {
 public:
  static bool may_open(const LineStart& start);
  // From a whole line.
  static std::optional<CodeFence> parse(const LineStart& start);

  // Whether this start of a line may still become the closing fence.
  static bool is_undecided(std::string_view line);
  bool is_closed_by(std::string_view line) const;
  // Takes each line of the code. Models put code blocks inside one of Markdown without making the outer
  // fence longer, so there a fence that names a language pairs with the next.
  void add_line(std::string_view line);
  // The line without the indentation and quote marks of the list or quote that has the block.
  std::string_view code_in(std::string_view line) const;

  std::string closing_line() const;
  const std::string& info() const { return info_; }  // usually the language

 private:
  bool begins_with_fence(std::string_view line) const;

  std::string fence_;
  std::string info_;
  Index indentation_ = 0;
  bool is_quoted_ = false;
  bool has_inner_block_ = false;  // that is still open
};

inline constexpr Index kCodeIndentation = 4;  // of an indented code block, and so of a tab

}  // namespace tarn::markdown

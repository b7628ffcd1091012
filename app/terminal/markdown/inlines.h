#pragma once

#include <optional>

#include "app/terminal/markdown/styled_text.h"

// What md4c parses: emphasis, code spans, links and the cells of a table. The text is valid UTF-8 from one line, with
// no control character but the tab.
//
// Three things that CommonMark reads as markup stay as they are, since a model seldom means them so, and its text would
// lose characters: asterisks between operands (2*3*4), doubled underscores (__init__) and single tildes (~5). So do
// HTML and its entities, but for <br> in a cell.
namespace tarn::markdown {

StyledText parse_inlines(std::string_view text);

// Whether more text could turn some of this into markup, as "**bold" has yet to be closed.
bool has_open_delimiter(const StyledText& parsed);

enum class Alignment { kLeft, kCenter, kRight };

// Of each column; nothing unless the line is a delimiter row, such as "|---|--:|".
std::optional<std::vector<Alignment>> parse_delimiter_row(std::string_view line);

// The cells up to the last that is not empty.
std::vector<StyledText> parse_table_row(std::string_view line);

}  // namespace tarn::markdown

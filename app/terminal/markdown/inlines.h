#pragma once

#include "app/terminal/markdown/styled_text.h"

// What md4c parses: emphasis, code spans, links and the cells of a table. The text is valid UTF-8 from one line, with
// no control character but the tab.
//
// Some of what CommonMark reads as markup stays as it is, since a model seldom means it so, and its text would lose
// characters: asterisks in formulas and globs (2*3*4, a/*/b/*), underscores in names and subscripts (__init__,
// \hat{y}_i), indexed calls (f[i](x)), single tildes (~5) and LaTeX's backslashes. So do HTML and its entities, but for
// <br> in a cell.
namespace tarn::markdown {

StyledText parse_inlines(std::string_view text);

// Whether more text could turn some of this into markup, as "**bold" has yet to be closed.
bool has_open_delimiter(const StyledText& parsed);

// The cells up to the last that is not empty.
std::vector<StyledText> parse_table_row(std::string_view line);

}  // namespace tarn::markdown

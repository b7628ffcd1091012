#include "app/table/csv_writer.h"

#include <csv.h>

#include <array>

#include "core/strings.h"

namespace tarn::table {
namespace {

std::string quoted_cell(std::string_view cell) {
  std::string text(csv_write(nullptr, 0, cell.data(), cell.size()), '\0');
  csv_write(text.data(), text.size(), cell.data(), cell.size());
  return text;
}

bool is_signed_number(std::string_view text) {
  return text.starts_with('-') && text.find_first_not_of("0123456789.eE+-") == std::string_view::npos &&
         number_in<double>(text);
}

}  // namespace

std::string csv_line(std::span<const std::string> cells, char separator) {
  // LibreOffice splits at all the usual separators at once, unless it is told otherwise.
  const std::string special = std::string(",;\t\"\r\n") + separator;
  std::string line;
  for (const std::string& cell : cells) {
    if (&cell != cells.data()) line += separator;
    line += cell.find_first_of(special) == std::string::npos ? cell : quoted_cell(cell);
  }
  return line + '\n';
}

std::string inert_cell(std::string_view text, char separator) {
  // East Asian versions of Excel take the full-width signs too.
  constexpr auto kFormulaStarts = std::to_array<std::string_view>({"=", "+", "-", "@", "＝", "＋", "－", "＠"});
  // Some readers end a cell at a NUL, and others drop it.
  std::string cell = replace_all(text, std::string_view("\0", 1), "\uFFFD");
  // Excel splits any .csv file at its own locale's separator, and then sees no quotes around this cell.
  if (separator != '\t' && separator != ',') cell = replace_all(cell, ",=", ",'=");
  const std::string_view start = trim_left(cell);
  const bool is_formula = std::ranges::any_of(kFormulaStarts, [&](auto sign) { return start.starts_with(sign); });
  return is_formula && !is_signed_number(cell) ? "'" + cell : cell;
}

}  // namespace tarn::table

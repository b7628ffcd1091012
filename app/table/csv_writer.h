#pragma once

#include "app/table/column_name.h"

namespace tarn::table {

// With its newline, and with quotes around the cells that need them.
std::string csv_line(std::span<const std::string> cells, char separator);

// Guards against CSV injection: a model's text, as a cell that a spreadsheet shows and does not evaluate.
std::string inert_cell(std::string_view text, char separator);

}  // namespace tarn::table

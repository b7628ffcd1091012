#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/basics.h"

namespace tarn::table {

using Row = std::vector<std::string>;

// The form in which names are compared: case-folded, in NFKC, trimmed, and with one space for each run of white space.
std::string folded_name(std::string_view name);

// The columns that have this name. If some spell it exactly, only those.
std::vector<Index> columns_named(std::span<const std::string> header, std::string_view name);

// Throws unless there is exactly one.
Index column_named(std::span<const std::string> header, std::string_view name);

// The first few, for an error.
std::string list_columns(std::span<const std::string> header);

}  // namespace tarn::table

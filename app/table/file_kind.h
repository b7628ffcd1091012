#pragma once

#include <string>

// What a file's name and first bytes say about it.
namespace tarn::table {

// Whether it ends in .csv or .tsv.
bool has_table_name(const std::string& path);

// Whether it ends in .xlsx, .parquet or the like.
bool has_workbook_name(const std::string& path);

// Throws, with the way to convert it, if a regular file is a workbook, a Parquet file or the like.
void refuse_binary_table(const std::string& path);

enum class ByteOrderMark { kNone, kUtf8, kWider };
ByteOrderMark byte_order_mark(const std::string& path);

}  // namespace tarn::table

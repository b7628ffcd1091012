#pragma once

#include "app/table/csv_reader.h"

namespace tarn::table {

// How a CSV or TSV file holds its table.
struct CsvLayout {
  std::string encoding;
  char separator = ',';
  Index header_line = 0;
  Row header = {};
  std::vector<Index> named_columns = {};  // one for each of the template's names

  // The cells of those columns, without the space that a file such as "id, text" has after each separator.
  Row named_cells(const Row& row) const;
};

// The header is the first row that has every column that the prompt template names, under any separator. This reads the
// whole file, so that a fault in it is found before a job starts.
CsvLayout find_layout(const std::string& path, const std::string& encoding, const std::string& template_text);

// The rows below the header, each with as many cells as it has.
class CsvRows {
 public:
  CsvRows(const std::string& path, const CsvLayout& layout);

  std::optional<Row> next();
  Index line() const { return reader_.line(); }

  // Whether the latest row had fewer cells in the file.
  bool was_padded() const { return was_padded_; }

 private:
  CsvReader reader_;
  Index header_line_;
  size_t width_;
  bool was_padded_ = false;
};

}  // namespace tarn::table

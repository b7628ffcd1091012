#pragma once

#include <csv.h>

#include "app/table/column_name.h"
#include "app/terminal/line_reader.h"

namespace tarn::table {

bool is_blank(std::span<const std::string> cells);

// The rows of a CSV or TSV file, with every cell exactly as it was saved.
class CsvReader {
 public:
  // `encoding` is as for TextDecoder.
  CsvReader(const std::string& path, const std::string& encoding, char separator);
  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;
  ~CsvReader() { csv_free(&parser_); }

  // Passes over rows whose cells are all blank. Throws for text that is not UTF-8, and for a quoted cell whose end is
  // unclear, since that may swallow the rows after it.
  std::optional<Row> next();

  // Where the latest row starts.
  Index line() const { return first_line_; }

 private:
  bool read_row();
  void parse(std::string_view text);

  LineReader lines_;
  csv_parser parser_ = {};
  Row row_;
  bool is_row_whole_ = false;
  Index lines_read_ = 0;
  Index first_line_ = 0;
};

}  // namespace tarn::table

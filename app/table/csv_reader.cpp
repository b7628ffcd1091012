#include "app/table/csv_reader.h"

#include "app/terminal/streams.h"
#include "core/strings.h"

namespace tarn::table {
namespace {

constexpr unsigned char kStrict = CSV_STRICT | CSV_REPALL_NL;

}  // namespace

bool is_blank(std::span<const std::string> cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) { return trim(cell).empty(); });
}

CsvReader::CsvReader(const std::string& path, const std::string& encoding, char separator) : lines_(path, encoding) {
  csv_init(&parser_, kStrict);
  csv_set_delim(&parser_, separator);
  csv_set_space_func(&parser_, [](unsigned char) { return 0; });  // or it would trim the cells
  csv_set_blk_size(&parser_, 65536);
}

std::optional<Row> CsvReader::next() {
  while (read_row()) {
    if (!is_blank(row_)) return row_;
  }
  return {};
}

bool CsvReader::read_row() {
  row_.clear();
  first_line_ = lines_read_ + 1;
  is_row_whole_ = false;
  for (Index bytes = 0; !is_row_whole_;) {
    std::optional<std::string> text = lines_.next_with_ending();
    if (!text && bytes == 0) return false;
    if (!text || bytes > kMaxTextBytes) {
      throw Error(At(fmt::format("line {}", first_line_)), "a cell in this row opens a quote and never closes it",
                  "close it, or check that the file is complete");
    }
    ++lines_read_;
    at_place(fmt::format("line {}", lines_read_), [&] { require_decoded(*text); });
    if (!text->ends_with('\n') && !text->ends_with('\r')) *text += '\n';
    bytes += std::ssize(*text);
    parse(*text);
  }
  return true;
}

void CsvReader::parse(std::string_view text) {
  const auto on_cell = [](void* bytes, size_t size, void* self) {
    static_cast<CsvReader*>(self)->row_.emplace_back(static_cast<const char*>(bytes), size);
  };
  const auto on_row = [](int /*ending*/, void* self) { static_cast<CsvReader*>(self)->is_row_whole_ = true; };
  const auto feed = [&](size_t size) {
    text.remove_prefix(csv_parse(&parser_, text.data(), size, on_cell, on_row, this));
  };
  for (feed(text.size()); !text.empty(); feed(text.size())) {
    if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
    if (parser_.quoted != 0) {
      throw Error(At(fmt::format("line {}", first_line_)),
                  fmt::format("a cell in this row starts with a quote, and goes on after the next one{}",
                              lines_read_ == first_line_ ? "" : fmt::format(", in line {}", lines_read_)),
                  "put the whole cell in quotes, and double each quote inside it");
    }
    // A quote within a bare cell, as in 5" disk, is only text.
    csv_set_opts(&parser_, kStrict & ~CSV_STRICT);
    feed(1);
    csv_set_opts(&parser_, kStrict);
  }
}

}  // namespace tarn::table

#include "app/table/csv_layout.h"

#include "app/table/header_search.h"
#include "app/table/prompt_template.h"
#include "core/log.h"
#include "core/strings.h"
#include "core/units.h"

namespace tarn::table {
namespace {

// The likeliest first. Excel takes a first line such as sep=| at its word.
std::string separators_for(const std::string& path, const std::string& encoding) {
  const std::string first_line = ascii_lower(LineReader(path, encoding).next().value_or(""));
  constexpr std::string_view kHint = "sep=";
  const bool has_hint = first_line.starts_with(kHint) && first_line.size() == kHint.size() + 1;
  return (has_hint ? first_line.substr(kHint.size()) : "") + (ascii_lower(path).ends_with(".tsv") ? "\t,;" : ",;\t");
}

// How far below a title the header may be, for the title not to be taken for it.
constexpr Index kMaxTitleLines = 8;

// The first row that could be the header, and any close below it.
void find_headers(const std::string& path, CsvLayout layout, HeaderSearch& search, std::vector<CsvLayout>& found) {
  CsvReader reader(path, layout.encoding, layout.separator);
  std::optional<Index> first_line;
  for (Index rows = 0; rows < HeaderSearch::kMaxRows; ++rows) {
    std::optional<Row> row = reader.next();
    if (!row || (first_line && reader.line() > *first_line + kMaxTitleLines)) return;
    if (!search.is_header(*row)) continue;
    first_line = first_line.value_or(reader.line());
    layout.header_line = reader.line();
    layout.header = std::move(*row);
    found.push_back(layout);
  }
}

// A title such as "Reviews" may be a column's name too, but has fewer cells than the header.
std::vector<CsvLayout> likeliest_of(std::vector<CsvLayout> layouts) {
  const Index first_line = std::ranges::min(layouts, {}, &CsvLayout::header_line).header_line;
  std::erase_if(layouts, [&](const CsvLayout& layout) { return layout.header_line > first_line + kMaxTitleLines; });
  const auto rank = [](const CsvLayout& layout) {
    const auto is_filled = [](const std::string& cell) { return !trim(cell).empty(); };
    return std::tuple(-std::ranges::count_if(layout.header, is_filled), layout.header_line, -std::ssize(layout.header));
  };
  const auto best = rank(std::ranges::min(layouts, {}, rank));
  std::erase_if(layouts, [&](const CsvLayout& layout) { return rank(layout) != best; });
  if (const Index line = layouts[0].header_line; line != first_line)
    log::warn("line {} has the template's columns too, but line {} has more, and is taken for the header", first_line,
              line);
  return layouts;
}

// There is more than one only if the header has a single column.
std::vector<CsvLayout> possible_layouts(const std::string& path, const std::string& encoding, HeaderSearch search) {
  std::vector<CsvLayout> layouts;
  std::vector<Error> failures;
  const std::string separators = separators_for(path, encoding);
  for (const char separator : separators) {
    try {
      find_headers(path, {encoding, separator}, search, layouts);
    } catch (const Error& error) {
      failures.push_back(error);  // under the wrong separator, quotes seem to be misplaced
    }
  }
  if (layouts.empty())
    throw failures.size() == separators.size() && !search.has_found_some() ? Error(failures[0]) : search.failure();
  return likeliest_of(std::move(layouts));
}

// Rows that are read, but perhaps not as they were meant.
struct OddRows {
  void add(Index line) { first_line = count++ == 0 ? line : first_line; }
  void warn(std::string_view what, std::string_view outcome) const {
    if (count > 0) log::warn("{} in {}, first in line {}; {}", what, count_of(count, "row"), first_line, outcome);
  }

  Index count = 0;
  Index first_line = 0;
};

void check_rows(const std::string& path, const CsvLayout& layout) {
  OddRows padded;
  OddRows blank;
  for (CsvRows rows(path, layout); const std::optional<Row> row = rows.next();) {
    if (rows.was_padded()) padded.add(rows.line());
    if (is_blank(layout.named_cells(*row))) blank.add(rows.line());
  }
  padded.warn("cells are missing", "they count as empty");
  blank.warn("the template's columns are empty", "such a row's answer means little, and an empty prompt fails");
}

}  // namespace

Row CsvLayout::named_cells(const Row& row) const {
  const auto starts_with_space = [](const std::string& cell) { return cell.starts_with(' '); };
  const bool is_spaced = std::all_of(header.begin() + 1, header.end(), starts_with_space);
  Row cells;
  for (const Index column : named_columns)
    cells.push_back(row[column].substr(is_spaced && column > 0 && starts_with_space(row[column]) ? 1 : 0));
  return cells;
}

CsvLayout find_layout(const std::string& path, const std::string& encoding, const std::string& template_text) {
  std::vector<Error> failures;
  for (CsvLayout& layout : possible_layouts(path, encoding, HeaderSearch(template_text))) {
    const PromptTemplate prompt(template_text, layout.header);
    for (const std::string& name : prompt.names()) layout.named_columns.push_back(column_named(layout.header, name));
    try {
      check_rows(path, layout);
      return layout;
    } catch (const Error& error) {
      failures.push_back(error);
    }
  }
  throw Error(failures[0]);
}

CsvRows::CsvRows(const std::string& path, const CsvLayout& layout)
    : reader_(path, layout.encoding, layout.separator),
      header_line_(layout.header_line),
      width_(layout.header.size()) {}

std::optional<Row> CsvRows::next() {
  std::optional<Row> row = reader_.next();
  while (row && line() <= header_line_) row = reader_.next();
  if (!row) return {};
  while (row->size() > width_ && trim(row->back()).empty()) row->pop_back();
  if (row->size() > width_) {
    throw Error(
        At(fmt::format("line {}", line())),
        fmt::format("the row has {} cells, and the header only {}", row->size(), width_),
        "put quotes, with no space before them, around any cell that holds the separator, or name every column");
  }
  was_padded_ = row->size() < width_;
  row->resize(width_);
  return row;
}

}  // namespace tarn::table

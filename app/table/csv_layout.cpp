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

// A row that has every column that the template names.
struct Candidate {
  CsvLayout layout;
  Index row;               // among those that are not empty
  size_t cells_below = 0;  // of the next row

  auto rank() const { return std::pair(layout.header_line, -std::ssize(layout.header)); }
};

// The first, and any close below it.
void find_candidates(const std::string& path, CsvLayout layout, HeaderSearch& search, std::vector<Candidate>& found) {
  CsvReader reader(path, layout.encoding, layout.separator);
  std::optional<Index> first_line;
  for (Index index = 0; index < HeaderSearch::kMaxRows; ++index) {
    std::optional<Row> row = reader.next();
    if (!row) return;
    if (first_line && found.back().row == index - 1) found.back().cells_below = row->size();
    if (first_line && reader.line() > *first_line + kMaxTitleLines) return;
    if (!search.is_header(*row)) continue;
    first_line = first_line.value_or(reader.line());
    layout.header_line = reader.line();
    layout.header = std::move(*row);
    found.push_back({layout, index});
  }
}

// A title such as "Reviews" may be a column's name too. It has only its first cell, or else an empty row below it.
bool is_title_above(const Candidate& first, const Candidate& later) {
  const Row& title = first.layout.header;
  const Row& header = later.layout.header;
  if (header.size() < 2 || later.cells_below != header.size()) return false;
  if (is_blank(std::span(title).subspan(1))) return true;
  return later.layout.separator == first.layout.separator && later.row == first.row + 1 &&
         later.layout.header_line > first.layout.header_line + 1;
}

std::vector<CsvLayout> likeliest_of(std::vector<Candidate> candidates) {
  std::ranges::stable_sort(candidates, {}, &Candidate::rank);
  const Candidate& first = candidates.front();
  const Index first_line = first.layout.header_line;
  for (const Candidate& later : candidates) {
    const Index line = later.layout.header_line;
    if (line == first_line || line > first_line + kMaxTitleLines) continue;
    if (is_title_above(first, later)) {
      log::warn("line {} is taken for a title, and line {} for the header", first_line, line);
      return {later.layout};
    }
    if (later.layout.separator == first.layout.separator && later.layout.header.size() > 1)
      log::warn("line {} is taken for the header, though line {} could be; delete any title", first_line, line);
  }
  std::vector<CsvLayout> layouts;
  for (const Candidate& candidate : candidates) {
    if (candidate.rank() == first.rank()) layouts.push_back(candidate.layout);
  }
  return layouts;
}

// There is more than one only if the header has a single column.
std::vector<CsvLayout> possible_layouts(const std::string& path, const std::string& encoding, HeaderSearch search) {
  std::vector<Candidate> candidates;
  std::vector<Error> failures;
  const std::string separators = separators_for(path, encoding);
  for (const char separator : separators) {
    try {
      find_candidates(path, {encoding, separator}, search, candidates);
    } catch (const Error& error) {
      failures.push_back(error);  // under the wrong separator, quotes seem to be misplaced
    }
  }
  if (candidates.empty())
    throw failures.size() == separators.size() && !search.has_found_some() ? Error(failures[0]) : search.failure();
  return likeliest_of(std::move(candidates));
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

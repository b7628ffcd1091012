#include "app/commands/ab/report/text.h"

#include <spdlog/fmt/fmt.h>

#include "app/commands/ab/analysis/recommendation.h"
#include "app/commands/ab/report/tables.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn::ab {
namespace {

std::string lines_of(const Table& table) {
  std::vector<Cells> rows = {table.headings};
  for (const auto& [arm, cells] : table.rows) {
    Cells& row = rows.emplace_back(cells);
    row.insert(row.begin(), arm != nullptr ? arm->label : "");
  }
  std::vector<Index> widths(table.headings.size());
  for (Cells& row : rows) {
    for (std::string& cell : row) cell = to_valid_utf8(escape_controls(cell));
    for (size_t i = 0; i < (row.size() == widths.size() ? row.size() : 1); ++i)
      widths[i] = std::max(widths[i], count_characters(row[i]));
  }
  std::string text = table.title + "\n";
  for (const Cells& row : rows) {
    std::string line = fmt::format("  {:<{}}", row[0], widths[0]);
    for (size_t i = 1; i < row.size(); ++i) line += fmt::format("  {:>{}}", row[i], widths[i]);
    text += fmt::format("{}\n", trim_right(line));
  }
  return fmt::format("{}  {}\n", text, table.legend);
}

}  // namespace

std::string as_text(const Comparison& comparison) {
  std::string text = escape_controls(comparison.subject) + "\n\n";
  for (const Table& table : tables_of(comparison)) text += lines_of(table) + "\n";
  const Recommendation recommendation = recommend(comparison);
  text += escape_controls(recommendation.conclusion) + "\n";
  for (const std::string& note : recommendation.notes) text += escape_controls(note) + "\n";
  return text;
}

}  // namespace tarn::ab

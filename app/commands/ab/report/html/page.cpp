#include "app/commands/ab/report/html/page.h"

#include <algorithm>
#include <array>

#include "app/commands/ab/analysis/recommendation.h"
#include "app/commands/ab/report/html/charts.h"
#include "app/commands/ab/report/html/style.h"
#include "app/commands/ab/report/tables.h"
#include "core/error.h"
#include "core/strings.h"

namespace tarn::ab::html {
namespace {

// The empty icon keeps a browser from asking a server for one.
constexpr std::string_view kPage = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>tarn ab: {0}</title>
<style>{1}</style></head>
<body><main><h1>tarn ab</h1>
{2}</main></body></html>
)";

std::string recommendation_box(const Comparison& comparison, const std::vector<Series>& series) {
  const Recommendation recommendation = recommend(comparison);
  const auto winner = std::ranges::find(series, recommendation.winner, &Series::arm);
  std::string notes;
  for (const std::string& note : recommendation.notes) notes += fmt::format("<li>{}</li>\n", escaped(note));
  return fmt::format("<div class=\"recommendation {}\"><p class=\"conclusion\">{}</p>\n{}</div>\n",
                     winner == series.end() ? "" : winner->style, escaped(recommendation.conclusion),
                     notes.empty() ? "" : fmt::format("<ul>{}</ul>", notes));
}

// The labels in full, if the tables and charts may shorten any.
std::string arm_list(const std::vector<Series>& series) {
  constexpr size_t kAlwaysFits = 16;
  const auto fits = [](const Series& one) {
    return one.arm->label == one.short_label && one.short_label.size() <= kAlwaysFits;
  };
  if (std::ranges::all_of(series, fits)) return {};
  std::string items;
  for (const Series& one : series) {
    items += fmt::format("<div class=\"name\">{}<code>{}</code></div>\n", one.badge(), escaped(one.arm->label));
  }
  return fmt::format("<dt>Arms</dt><dd>{}</dd>", items);
}

std::string setup_list(const Comparison& comparison, const std::vector<Series>& series) {
  const Setup& setup = comparison.setup;
  return fmt::format(R"(<dl><dt>Command</dt><dd><code>{}</code></dd>
<dt>Workload</dt><dd>{}</dd>
<dt>Version</dt><dd>{}</dd>
<dt>Machine</dt><dd>{}</dd>
<dt>Date</dt><dd>{}</dd>
{}</dl>
)",
                     escaped(setup.command), escaped(comparison.subject), escaped(setup.version),
                     escaped(setup.machine), escaped(setup.date), arm_list(series));
}

std::string table_row(const Table::Row& row, size_t width, const std::vector<Series>& series) {
  const auto named = std::ranges::find(series, row.arm, &Series::arm);
  std::string html = fmt::format(R"(<tr><th scope="row">{}</th>)", named == series.end() ? "" : named->name());
  for (const std::string& cell : row.cells) {
    std::string attributes;
    if (row.arm != nullptr && row.arm->failed()) {
      attributes = fmt::format(R"( class="failure" colspan="{}")", width - 1);
    } else if (contains(std::array{"faster", "slower", "smaller", "larger"}, cell)) {
      attributes = fmt::format(R"( class="{}")", cell);
    }
    html += fmt::format("<td{}>{}</td>", attributes, escaped(cell));
  }
  return html + "</tr>\n";
}

std::string table_html(const Table& table, const std::vector<Series>& series) {
  std::string headings;
  for (const std::string& cell : table.headings) headings += fmt::format(R"(<th scope="col">{}</th>)", escaped(cell));
  std::string rows;
  for (const Table::Row& row : table.rows) rows += table_row(row, table.headings.size(), series);
  return fmt::format(R"(<h3>{0}</h3>
<div class="table" role="region" aria-label="{0}" tabindex="0"><table><thead><tr>{1}</tr></thead>
<tbody>{2}</tbody></table></div>
<p class="note">{3}</p>
)",
                     escaped(table.title), headings, rows, escaped(table.legend));
}

std::string page_body(const Comparison& comparison) {
  std::vector<Series> series = series_of(comparison);
  std::string tables;
  for (const Table& table : tables_of(comparison)) tables += table_html(table, series);
  const std::string summary =
      recommendation_box(comparison, series) + setup_list(comparison, series) + section("Results", "", tables);
  std::erase_if(series, [](const Series& one) { return one.arm->failed(); });
  return summary + sample_charts(series) + latency_charts(series) + memory_charts(series) + block_maps(series);
}

}  // namespace
}  // namespace tarn::ab::html

namespace tarn::ab {

std::string as_html(const Comparison& comparison) {
  return fmt::format(html::kPage, html::escaped(comparison.subject), html::kStyleSheet, html::page_body(comparison));
}

}  // namespace tarn::ab

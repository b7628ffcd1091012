#include <algorithm>
#include <cctype>
#include <limits>

#include "app/commands/ab/report/html/charts.h"
#include "app/commands/ab/report/html/plot.h"
#include "app/commands/ab/report/html/style.h"
#include "core/error.h"

namespace tarn::ab::html {
namespace {

// A plot with a row for each arm, whose heading is HTML, so that the browser can wrap or cut a long one.
class RowPlot {
 public:
  RowPlot(Axis x, Index rows) : plot(std::move(x), {.high = static_cast<double>(rows)}), rows_(rows) {}

  // Gives the height of its middle.
  double add_row(std::string_view heading) {
    headings_ += fmt::format("<li>{}</li>", heading);
    return static_cast<double>(rows_ - added_++) - 0.5;
  }

  std::string html(std::string_view description) const {
    return fmt::format(R"(<div class="rows"><ul>{}</ul>{}</div>)", headings_,
                       plot.svg(kRowHeight * rows_, description));
  }

  Plot plot;

 private:
  Index rows_;
  Index added_ = 0;
  std::string headings_;
};

std::string samples_figure(const std::vector<Series>& series, Metric metric) {
  double lowest = std::numeric_limits<double>::max();
  double highest = 0;
  for (const Series& one : series) {
    const auto [least, most] = std::ranges::minmax(one.arm->values(metric));
    lowest = std::min(lowest, least);
    highest = std::max(highest, most);
  }
  const bool is_size = metric == Metric::kIdleRss;
  RowPlot rows(Axis::around(is_size ? "RSS" : "time", is_size ? Quantity::kBytes : Quantity::kSeconds, lowest, highest),
               std::ssize(series));
  for (const Series& one : series) {
    const double middle = rows.add_row(one.name());
    const std::vector<double> values = one.arm->values(metric);
    std::vector<Point> points;
    for (const double value : values) {
      const double progress = (static_cast<double>(points.size()) + 0.5) / static_cast<double>(values.size());
      points.push_back({value, middle + 0.6 * (0.5 - progress)});
    }
    rows.plot.dots(points, "sample " + one.style);
    const double typical = one.arm->typical(metric);
    rows.plot.line({{{typical, middle - 0.38}, {typical, middle + 0.38}}}, "typical");
  }
  return figure("Each round", rows.html(fmt::format("Samples of {}, by arm", name_of(metric))));
}

std::string verdict_heading(const Series& series, Metric metric) {
  const auto& difference = series.arm->difference(metric);
  if (!difference) return fmt::format(R"(<span class="name">{}n/a</span>)", series.badge());
  const bool is_baseline = difference->direction == Difference::Direction::kBaseline;
  const std::string_view verdict = displayed_verdict(metric, *difference);
  return fmt::format(R"(<span class="name">{0}<span>{1}<span class="{2}">{2}</span></span></span>)", series.badge(),
                     is_baseline ? "" : fmt::format("{:.3f} ", difference->ratio.value), verdict);
}

std::string ratios_figure(const std::vector<Series>& series, Metric metric) {
  const Series* baseline = nullptr;
  double lowest = 0.95;
  double highest = 1.05;
  for (const Series& one : series) {
    const auto& difference = one.arm->difference(metric);
    if (!difference) continue;
    if (difference->direction == Difference::Direction::kBaseline) baseline = &one;
    lowest = std::min(lowest, difference->ratio.low);
    highest = std::max(highest, difference->ratio.high);
  }
  if (baseline == nullptr || series.size() < 2) return {};
  RowPlot rows(Axis::around("ratio", Quantity::kNumber, lowest, highest), std::ssize(series));
  rows.plot.line({{{1, 0}, {1, static_cast<double>(series.size())}}}, "reference");
  for (const Series& one : series) {
    const double middle = rows.add_row(verdict_heading(one, metric));
    const auto& difference = one.arm->difference(metric);
    if (!difference) continue;
    const Estimate& ratio = difference->ratio;
    if (&one != baseline) rows.plot.line({{{ratio.low, middle}, {ratio.high, middle}}}, "interval " + one.style);
    rows.plot.dots({{{ratio.value, middle}}}, "estimate " + one.style);
  }
  return figure("Ratio to " + baseline->badge(),
                rows.html(fmt::format("Confidence intervals of the ratios of {}", name_of(metric))));
}

std::string heading_of(Metric metric) {
  std::string name = escaped(name_of(metric));
  if (!name.starts_with("p99")) name[0] = static_cast<char>(std::toupper(name[0]));
  return name;
}

}  // namespace

std::string sample_charts(const std::vector<Series>& series) {
  std::string content;
  for (const Metric metric : kMetrics) {
    std::vector<Series> measured = series;
    std::erase_if(measured, [&](const Series& one) { return one.arm->values(metric).empty(); });
    if (measured.empty()) continue;
    content += fmt::format("<h3>{}</h3>\n{}", heading_of(metric),
                           columns(samples_figure(measured, metric) + ratios_figure(measured, metric)));
  }
  return section(
      "Samples and ratios",
      "Left is better. Each dot is one round, the earliest at the top of its row, and the upright stroke is "
      "the table's figure. Each bar is the confidence interval of a ratio; one that crosses 1 shows no difference.",
      content);
}

}  // namespace tarn::ab::html

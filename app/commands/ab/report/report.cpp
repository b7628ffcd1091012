#include "app/commands/ab/report/report.h"

#include "core/error.h"
#include "core/strings.h"
#include "core/units.h"
#include "core/utf8.h"

namespace tarn::ab {
namespace {

constexpr std::array kCounts = {"calls",          "upstream_calls", "peak_bytes", "peak_reserved_bytes",
                                "peak_rss_bytes", "page_faults"};

double over_bound(const Arm& arm, Index lower_bound) {
  return static_cast<double>(arm.count("peak_reserved_bytes")) / static_cast<double>(std::max<Index>(lower_bound, 1));
}

std::string format_seconds(double seconds) {
  return seconds < 0.1 ? fmt::format("{:.2f} ms", 1000 * seconds) : fmt::format("{:.3f} s", seconds);
}

// A spreadsheet must not take a name for a formula.
std::string csv_text(std::string_view text) {
  std::string cell = escape_controls(text);
  if (cell.find_first_of("=+-@") == 0) cell.insert(0, 1, '\'');
  return cell.find_first_of("\",;") == std::string::npos ? cell
                                                         : fmt::format("\"{}\"", replace_all(cell, "\"", "\"\""));
}

}  // namespace

std::vector<Cells> summary_rows(const Comparison& comparison) {
  std::vector<Cells> rows = {
      {"allocator", "time", "ratio", "interval", "verdict", "upstream", "reserved", "RSS", "faults"}};
  if (comparison.lower_bound) rows[0].emplace_back("reserved/bound");
  for (const Arm& arm : comparison.arms) {
    if (arm.failed()) {
      rows.push_back({escape_controls(arm.allocator), escape_controls(arm.failure)});
      continue;
    }
    rows.push_back({escape_controls(arm.allocator), format_seconds(median(arm.seconds)),
                    fmt::format("{:.3f}", arm.ratio.value),
                    &arm == comparison.baseline() ? "" : fmt::format("{:.3f}-{:.3f}", arm.ratio.low, arm.ratio.high),
                    std::string(arm.verdict), std::to_string(arm.count("upstream_calls")),
                    format_bytes(arm.count("peak_reserved_bytes")), format_bytes(arm.count("peak_rss_bytes")),
                    std::to_string(arm.count("page_faults"))});
    if (comparison.lower_bound) rows.back().push_back(fmt::format("{:.2f}", over_bound(arm, *comparison.lower_bound)));
  }
  return rows;
}

std::string as_text(const Comparison& comparison) {
  const std::vector<Cells> rows = summary_rows(comparison);
  std::vector<size_t> widths(rows[0].size());
  for (const Cells& row : rows) {
    for (size_t i = 0; i < (row.size() == widths.size() ? row.size() : 1); ++i)
      widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text = escape_controls(comparison.subject) + "\n\n";
  for (const Cells& row : rows) {
    text += fmt::format("{:<{}}", row[0], widths[0]);
    for (size_t i = 1; i < row.size(); ++i) text += fmt::format("  {:>{}}", row[i], widths[i]);
    text += '\n';
  }
  text +=
      "\nratio: time against the first, paired by round, with a 95% interval; upstream: calls passed on to the "
      "system\n";
  return fmt::format("{}{}\n", text, escape_controls(comparison.conclusion()));
}

OrderedJson as_json(const Comparison& comparison) {
  OrderedJson arms = OrderedJson::array();
  for (const Arm& arm : comparison.arms) {
    OrderedJson json = {{"allocator", arm.allocator},
                        {"seconds", arm.seconds},
                        {"ratio", nullptr},
                        {"ratio_interval", nullptr},
                        {"verdict", arm.verdict}};
    if (arm.failed()) {
      for (const char* name : kCounts) json[name] = nullptr;
      json["error"] = arm.failure;
    } else {
      json["ratio"] = arm.ratio.value;
      json["ratio_interval"] = {arm.ratio.low, arm.ratio.high};
      json["same_outputs"] = arm.same_outputs;
      json.update(arm.typical_counts());
      if (comparison.lower_bound) json["reserved_over_bound"] = over_bound(arm, *comparison.lower_bound);
    }
    arms.push_back(json);
  }
  OrderedJson document = {{"workload", comparison.workload},
                          {"rounds", comparison.rounds},
                          {"outputs_identical", comparison.outputs_identical()},
                          {"conclusion", comparison.conclusion()},
                          {"arms", arms}};
  if (comparison.lower_bound) document["lower_bound_bytes"] = *comparison.lower_bound;
  if (comparison.why_no_cuda_pool) document["left_out"]["cuda-pool"] = *comparison.why_no_cuda_pool;
  return document;
}

std::string as_csv(const Comparison& comparison) {
  std::string csv = "allocator,workload,rounds,verdict,median_seconds,ratio,ratio_low,ratio_high,same_outputs";
  for (const char* name : kCounts) csv += fmt::format(",{}", name);
  csv += ",error\n";
  for (const Arm& arm : comparison.arms) {
    csv += fmt::format("{},{},{},{},", csv_text(arm.allocator), comparison.workload, arm.seconds.size(), arm.verdict);
    csv += arm.failed() ? ",,,,"
                        : fmt::format("{},{},{},{},{}", median(arm.seconds), arm.ratio.value, arm.ratio.low,
                                      arm.ratio.high, arm.same_outputs);
    for (const char* name : kCounts) csv += arm.failed() ? "," : fmt::format(",{}", arm.count(name));
    csv += fmt::format(",{}\n", csv_text(arm.failure));
  }
  return csv;
}

}  // namespace tarn::ab

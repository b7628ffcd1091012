#include <cmath>

#include "app/commands/ab/report/report.h"
#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn::ab {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>tarn: allocators compared</title>
<style>
:root { color-scheme: light dark; --faint: #8884; --faster: #1a8f55; --slower: #d1492e; --live: #2f7ed8; --reserved: #d98a00 }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 880px; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }
.conclusion { font-size: 1.2em; font-weight: 600 }
.wide { overflow-x: auto }
.wide svg { min-width: 640px }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; font-size: 15px }
th, td { padding: .3em .5em; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--faint) }
th:first-child, td:first-child, td[colspan] { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 11em }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)); gap: 1em }
figure { margin: 0 }
svg { width: 100%; font-size: 13px; fill: currentColor }
line { stroke: var(--faint) }
.mark, .unit { stroke: currentColor }
.mark { stroke-width: 3 }
.faster { color: var(--faster) } .slower { color: var(--slower) } .live { color: var(--live) } .reserved { color: var(--reserved) }
</style></head><body>
<h1>Allocators compared</h1>
)";

std::string escaped(std::string_view text) {
  return replace_all(replace_all(replace_all(escape_controls(text), "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, escaped(text));
}

std::string line(double x1, double y1, double x2, double y2, std::string_view style = "") {
  return fmt::format(R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}" class="{}"/>)", x1, y1, x2, y2, style);
}

// 1, 2 or 5 times a power of ten, which cuts the range into at most five parts.
double tick_step(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 5)));
  for (const double factor : {1, 2, 5}) {
    if (range <= 5 * factor * power) return factor * power;
  }
  return 10 * power;
}

std::string table(const Comparison& comparison) {
  const std::vector<Cells> rows = summary_rows(comparison);
  std::string html = R"(<div class="wide"><table>)";
  for (const Cells& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row) {
      const bool spans = &cell == &row.back() && row.size() < rows[0].size();
      html += fmt::format("<{0}{1}>{2}</{0}>", &row == rows.data() ? "th" : "td",
                          spans ? fmt::format(R"( colspan="{}")", rows[0].size() - 1) : "", escaped(cell));
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string interval_chart(const Comparison& comparison, const std::vector<const Arm*>& arms) {
  constexpr double kLeft = 220;
  constexpr double kWidth = 560;
  constexpr double kRow = 32;
  double low = 0.99;
  double high = 1.01;
  for (const Arm* arm : arms) {
    low = std::min(low, arm->ratio.low);
    high = std::max(high, arm->ratio.high);
  }
  const double step = tick_step(high - low);
  const auto first = static_cast<int>(std::floor(low / step));
  const auto last = static_cast<int>(std::ceil(high / step));
  const auto x = [&](double ratio) { return kLeft + kWidth * (ratio / step - first) / (last - first); };
  const double bottom = kRow * static_cast<double>(arms.size());

  std::string svg = line(x(1), 0, x(1), bottom, "unit");
  for (int tick = first; tick <= last; ++tick) {
    svg += line(x(tick * step), 0, x(tick * step), bottom) +
           label(x(tick * step), bottom + 18, "middle", fmt::format("{:.4g}", tick * step));
  }
  for (double y = kRow / 2; const Arm* arm : arms) {
    constexpr size_t kLongestName = 30;  // a path's end says the most
    const std::string& name = arm->allocator;
    svg += label(kLeft - 12, y + 4, "end",
                 name.size() > kLongestName ? fmt::format("…{}", name.substr(name.size() - kLongestName)) : name);
    svg += fmt::format(R"(<g class="{}">{}<circle cx="{:.1f}" cy="{:.1f}" r="5"/>{}</g>)", arm->verdict,
                       line(x(arm->ratio.low), y, x(arm->ratio.high), y, "mark"), x(arm->ratio.value), y,
                       label(kLeft + kWidth + 16, y + 4, "start", arm->verdict));
    y += kRow;
  }
  return fmt::format(R"(<h2>Time, relative to {}</h2>
<p>Left is faster. With 95% confidence, all the bars hold their true ratios. One that crosses 1 is a tie.</p>
<div class="wide"><svg viewBox="0 0 880 {}" role="img" aria-label="Confidence intervals of the ratios">{}</svg></div>
)",
                     escaped(comparison.baseline()->allocator), bottom + 26, svg);
}

std::string memory_chart(const Arm& arm, double longest, double highest) {
  constexpr double kLeft = 72;
  constexpr double kWidth = 330;
  constexpr double kBottom = 170;
  const double unit = highest > 4 * kMiB ? kMiB : 1024;
  const double step = tick_step(highest / unit);
  const auto ticks = static_cast<int>(std::ceil(highest / unit / step));
  const double time_step = tick_step(longest);
  const auto x = [&](double seconds) { return kLeft + kWidth * seconds / longest; };
  const auto y = [&](double bytes) { return kBottom - (kBottom - 10) * bytes / (ticks * step * unit); };

  std::string svg;
  for (int tick = 0; tick <= ticks; ++tick) {
    const double level = y(tick * step * unit);
    svg += line(kLeft, level, kLeft + kWidth, level) +
           label(kLeft - 6, level + 4, "end", fmt::format("{:g} {}", tick * step, unit == kMiB ? "MiB" : "KiB"));
  }
  for (int tick = 0; tick * time_step <= longest; ++tick) {
    const double seconds = tick * time_step;
    svg += label(x(seconds), kBottom + 18, "middle",
                 longest < 0.1 ? fmt::format("{:g} ms", 1000 * seconds) : fmt::format("{:g} s", seconds));
  }
  const auto steps = [&](int series) {
    std::string path = fmt::format("M{} {}", kLeft, kBottom);
    for (const auto& point : arm.timeline) path += fmt::format("H{:.1f}V{:.1f}", x(point[0]), y(point[series]));
    return path;
  };
  return fmt::format(R"(<figure><figcaption><b>{}</b></figcaption>
<svg viewBox="0 0 430 196" role="img" aria-label="Live and reserved memory over time">{}
<path class="live" d="{}V{}Z" opacity=".55"/><path class="reserved" d="{}" fill="none" stroke="currentColor" stroke-width="2"/></svg></figure>
)",
                     escaped(arm.allocator), svg, steps(1), kBottom, steps(2));
}

std::string memory_charts(const std::vector<const Arm*>& arms) {
  double longest = 1e-6;
  double highest = 1024;
  for (const Arm* arm : arms) {
    for (const auto& [seconds, live, reserved] : arm->timeline) {
      longest = std::max(longest, seconds);
      highest = std::max({highest, live, reserved});
    }
  }
  std::string html = R"(<h2>Memory over time</h2>
<p><b class="live">■ Live</b> is what the engine holds, and <b class="reserved">— reserved</b> is what the allocator holds
for it: temporaries and cache, without weights, as peaks over short stretches of one untimed run. What a malloc keeps
inside itself shows only in the RSS.</p>
<div class="grid">)";
  for (const Arm* arm : arms) html += memory_chart(*arm, longest, highest);
  return html + "</div>\n";
}

}  // namespace

std::string as_html(const Comparison& comparison) {
  std::vector<const Arm*> arms;
  for (const Arm& arm : comparison.arms) {
    if (!arm.failed()) arms.push_back(&arm);
  }
  return fmt::format("{}<p>{}</p>\n<p class=\"conclusion\">{}</p>\n{}{}{}</body></html>\n", kHead,
                     escaped(comparison.subject), escaped(comparison.conclusion()), table(comparison),
                     interval_chart(comparison, arms), memory_charts(arms));
}

}  // namespace tarn::ab

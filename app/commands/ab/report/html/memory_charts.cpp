#include <algorithm>
#include <limits>

#include "app/commands/ab/report/html/charts.h"
#include "app/commands/ab/report/html/plot.h"
#include "core/error.h"
#include "core/units.h"

namespace tarn::ab::html {
namespace {

// Empty if that figure was not measured.
std::vector<Point> over_time(const Series& series, auto Footprint::*figure) {
  std::vector<Point> points;
  for (const TimelinePoint& point : series.arm->profile.timeline) {
    const std::optional<Index> bytes = point.memory.*figure;
    if (bytes) points.push_back({point.seconds, static_cast<double>(*bytes)});
  }
  return points;
}

// Of one figure, over all arms.
struct Extent {
  double seconds = 0;
  double least_bytes = std::numeric_limits<double>::max();
  double most_bytes = 0;
};

Extent extent_of(const std::vector<Series>& series, auto Footprint::*figure) {
  Extent extent;
  for (const Series& one : series) {
    for (const auto& [seconds, bytes] : over_time(one, figure)) {
      extent = {std::max(extent.seconds, seconds), std::min(extent.least_bytes, bytes),
                std::max(extent.most_bytes, bytes)};
    }
  }
  return extent;
}

Axis time_axis(double seconds) { return Axis::from_zero("time", Quantity::kSeconds, seconds); }

Axis bytes_axis(std::string_view name, double most) { return Axis::from_zero(name, Quantity::kBytes, 1.05 * most); }

// Two plots over one time axis. On a common axis from zero, the weights would flatten every difference.
std::string rss_figure(const std::vector<Series>& series) {
  const Extent extent = extent_of(series, &Footprint::rss_bytes);
  const Axis time = time_axis(extent.seconds);
  Plot rss(time.without_labels(), Axis::around("RSS", Quantity::kBytes, extent.least_bytes, extent.most_bytes));
  std::vector<Curve> curves;
  curves.reserve(series.size());
  for (const Series& one : series) curves.push_back({one, over_time(one, &Footprint::rss_bytes)});
  rss.lettered_steps(curves);

  const std::string name = fmt::format("live bytes of {}", series[0].letter);
  Plot live(time, bytes_axis(name, extent_of({series[0]}, &Footprint::live_bytes).most_bytes));
  live.area_under_steps(over_time(series[0], &Footprint::live_bytes), "live");
  return figure("RSS of each arm, above the live bytes",
                rss.svg(260, "RSS over time") + live.svg(90, "Live bytes over time") + legend(series));
}

std::string held_figures(const std::vector<Series>& series) {
  const Extent live = extent_of(series, &Footprint::live_bytes);
  const double most = std::max(live.most_bytes, extent_of(series, &Footprint::held_bytes).most_bytes);
  std::string figures;
  for (const Series& one : series) {
    Plot plot(time_axis(live.seconds), bytes_axis("held and live", most));
    plot.area_under_steps(over_time(one, &Footprint::live_bytes), "live");
    const std::vector<Point> held = over_time(one, &Footprint::held_bytes);
    if (!held.empty()) plot.steps(held, "line solid " + one.style);
    figures += figure(one.name() + (held.empty() ? R"(<span class="note">held: n/a on a GPU</span>)" : ""),
                      plot.svg(110, "Held and live bytes over time"));
  }
  return fmt::format(R"(<h3>Held and live</h3>
<p class="note">The line is what the process holds for the live bytes, which are shaded. The gap is what the allocator
wastes or keeps for later.</p>
<div class="columns small">{}</div>)",
                     figures);
}

std::string block_map_figure(const Series& series, Index max_bytes) {
  const BlockMap& map = series.arm->block_map;
  std::string plots;
  for (const Pool pool : kPools) {
    const BlockMap::Raster& raster = map.of(pool);
    const Axis time = time_axis(map.seconds);
    Plot plot(pool == kPools.back() ? time : time.without_labels(),
              {.title = fmt::format("{}: {} of addresses", name_of(pool), format_bytes(raster.bytes))});
    if (!raster.rows.empty()) plot.raster(raster.rows, max_bytes / std::ssize(kPools));
    plots += plot.svg(96, fmt::format("Live blocks of the {} by address and time", name_of(pool)));
  }
  return fmt::format(R"(<figure class="{}"><figcaption>{}</figcaption>{}</figure>)", series.style, series.name(),
                     plots);
}

}  // namespace

std::string memory_charts(const std::vector<Series>& series) {
  std::vector<Series> measured = series;
  std::erase_if(measured, [](const Series& one) { return one.arm->profile.timeline.empty(); });
  if (measured.empty()) return {};
  return section("Memory over time",
                 "Peaks over short stretches of one untimed run. The live bytes are the temporaries and the KV cache; "
                 "the RSS also has the program, and any weights that are in the host's memory.",
                 rss_figure(measured) + held_figures(measured));
}

std::string block_maps(const std::vector<Series>& series) {
  constexpr Index kBytesOfAllMaps = 180'000;
  std::vector<Series> mapped = series;
  std::erase_if(mapped, [](const Series& one) { return one.arm->block_map.empty(); });
  std::string figures;
  for (const Series& one : mapped) figures += block_map_figure(one, kBytesOfAllMaps / std::ssize(mapped));
  return section("Blocks by address and time",
                 "Where a built-in allocator put the blocks of each pool, in one untimed run. Addresses go up, without "
                 "those that were never used. The stronger the colour, the more of them were live.",
                 columns(figures));
}

}  // namespace tarn::ab::html

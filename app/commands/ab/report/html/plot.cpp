#include "app/commands/ab/report/html/plot.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "core/error.h"

namespace tarn::ab::html {
namespace {

// Paths have whole coordinates up to this: finer than a pixel, and short to write.
constexpr long kExtent = 999;

std::string stretched(Index width, Index height, std::string_view content) {
  return fmt::format(R"(<svg viewBox="0 0 {} {}" preserveAspectRatio="none">{}</svg>)", width, height, content);
}

std::string merge_pairs(std::string_view digits) {
  std::string merged;
  for (size_t i = 0; i < digits.size(); i += 2) merged += std::ranges::max(digits.substr(i, 2));
  return merged;
}

// A path for each digit but 0, with a stroke for each run of it.
std::string raster_paths(std::span<const std::string> rows) {
  std::map<char, std::string> paths;
  for (size_t y = 0; y < rows.size(); ++y) {
    const std::string& row = rows[rows.size() - 1 - y];
    for (size_t x = 0, end = 0; x < row.size(); x = end) {
      end = std::min(row.find_first_not_of(row[x], x), row.size());
      if (row[x] > '0' && row[x] <= '9') paths[row[x]] += fmt::format("M{} {}h{}", x, y, end - x);
    }
  }
  std::string svg;
  for (const auto& [digit, path] : paths) svg += fmt::format(R"(<path class="level{}" d="{}"/>)", digit, path);
  return fmt::format(R"svg(<g class="raster" transform="translate(0 .5)">{}</g>)svg", svg);
}

}  // namespace

Plot::Position Plot::position_of(Point point) const {
  return {std::lround(kExtent * x_.place(point.x)), std::lround(kExtent * (1 - y_.place(point.y)))};
}

void Plot::add_path(std::string_view path, std::string_view style) {
  paths_ += fmt::format("<path class=\"{}\" d=\"{}\"/>\n", style, path);
}

void Plot::line(std::span<const Point> points, std::string_view style) {
  std::string path;
  for (const Point& point : points) {
    const auto [x, y] = position_of(point);
    path += fmt::format("{}{} {}", path.empty() ? 'M' : 'L', x, y);
  }
  add_path(path, style);
}

std::string Plot::step_path(std::span<const Point> points) const {
  auto [start, level] = position_of(points.front());
  std::string path = fmt::format("M{} {}", start, level);
  for (const Point& point : points) {
    const auto [x, y] = position_of(point);
    if (std::exchange(level, y) != y) path += fmt::format("H{}V{}", x, y);
  }
  return path + fmt::format("H{}", position_of(points.back()).first);
}

void Plot::steps(std::span<const Point> points, std::string_view style) { add_path(step_path(points), style); }

void Plot::area_under_steps(std::span<const Point> points, std::string_view style) {
  add_path(fmt::format("{}V{}H{}Z", step_path(points), kExtent, position_of(points.front()).first), style);
}

// A dot is the round cap of a very short stroke, since a circle would be stretched.
void Plot::dots(std::span<const Point> points, std::string_view style) {
  std::set<Position> positions;
  for (const Point& point : points) positions.insert(position_of(point));
  std::string path;
  for (const auto& [x, y] : positions) path += fmt::format("M{} {}h.1", x, y);
  add_path(path, style);
}

void Plot::raster(std::span<const std::string> rows, Index max_bytes) {
  std::vector<std::string> merged(rows.begin(), rows.end());
  std::string paths = raster_paths(merged);
  while (std::ssize(paths) > max_bytes && merged[0].size() > 1) {
    for (std::string& row : merged) row = merge_pairs(row);
    paths = raster_paths(merged);
  }
  overlay_ += stretched(std::ssize(merged[0]), std::ssize(merged), paths);
}

// From 0 to 1. Before a curve starts and after it ends, its level is that of the nearer end.
double Plot::level_at(const Curve& curve, double x) const {
  const auto after = std::ranges::upper_bound(curve.points.begin() + 1, curve.points.end(), x, {}, &Point::x);
  return y_.place(std::prev(after)->y);
}

// Places are from 0 to 1. Room among the other letters comes first, and then room among the other lines.
Point Plot::place_for_letter(const Curve& curve, std::span<const Curve> curves, std::span<const Point> letters) const {
  constexpr int kCandidates = 48;
  constexpr double kLetterSize = 0.075;  // on a phone
  const double start = curve.points.front().x;
  const double step = (curve.points.back().x - start) / kCandidates;
  Point best = {0, 0};
  std::pair best_room = {-1.0, -1.0};
  for (int i = kCandidates - 2; i >= 2; --i) {
    const Point place = {x_.place(start + i * step), level_at(curve, start + i * step)};
    std::pair room = {kLetterSize, 2 * kLetterSize};
    for (const Point& other : letters) {
      room.first = std::min(room.first, std::hypot(other.x - place.x, other.y - place.y));
    }
    for (const Curve& other : curves) {
      if (&other == &curve) continue;
      // Over the letter's width, since a line may rise just beside it.
      const auto [low, high] = std::minmax({level_at(other, start + (i - 1) * step), level_at(other, start + i * step),
                                            level_at(other, start + (i + 1) * step)});
      room.second = std::min(room.second, std::abs(place.y - std::clamp(place.y, low, high)));
    }
    if (room > best_room) std::tie(best, best_room) = std::tie(place, room);
  }
  return best;
}

void Plot::lettered_steps(std::span<const Curve> curves) {
  std::vector<Point> letters;
  for (const Curve& curve : curves) {
    steps(curve.points, "line " + curve.series.style);
    const Point place = letters.emplace_back(place_for_letter(curve, curves, letters));
    overlay_ +=
        fmt::format(R"(<svg class="pin {}" x="{:.1f}%" y="{:.1f}%"><circle r="9"/><text dy="4">{}</text></svg>)",
                    curve.series.style, 100 * place.x, 100 * (1 - place.y), curve.series.letter);
  }
}

std::string Plot::grid() const {
  std::string svg = R"(<rect class="frame" width="100%" height="100%"/>)";
  for (const Axis::Tick& tick : x_.ticks) {
    svg += fmt::format(R"(<line x1="{0:.1f}%" x2="{0:.1f}%" y2="100%"/><text x="{0:.1f}%" y="100%" dy="16">{1}</text>)",
                       100 * x_.place(tick.value), escaped(tick.label));
  }
  for (const Axis::Tick& tick : y_.ticks) {
    svg += fmt::format(
        R"(<line y1="{0:.1f}%" y2="{0:.1f}%" x2="100%"/><text class="end" y="{0:.1f}%" dx="-6" dy="4">{1}</text>)",
        100 * (1 - y_.place(tick.value)), escaped(tick.label));
  }
  if (!x_.title.empty()) svg += fmt::format(R"(<text x="50%" y="100%" dy="33">{}</text>)", escaped(x_.title));
  if (!y_.title.empty()) svg += fmt::format(R"(<text class="start" y="-7">{}</text>)", escaped(y_.title));
  return svg;
}

std::string Plot::svg(Index height, std::string_view description) const {
  // The labels lie outside the SVG's box, in margins that these classes ask for.
  const std::string margins = fmt::format("{}{}{}", x_.title.empty() ? "" : " x-title",
                                          y_.title.empty() ? "" : " y-title", y_.ticks.empty() ? "" : " y-ticks");
  return fmt::format("<div class=\"plot{}\"><svg height=\"{}\" role=\"img\" aria-label=\"{}\">{}\n{}{}</svg></div>\n",
                     margins, height, escaped(description), grid(), stretched(kExtent, kExtent, paths_), overlay_);
}

}  // namespace tarn::ab::html

#pragma once

#include <span>

#include "app/commands/ab/report/html/axis.h"
#include "app/commands/ab/report/html/markup.h"

namespace tarn::ab::html {

struct Point {
  double x;
  double y;
};

// Its points are sorted by x, and there is at least one.
struct Curve {
  Series series;
  std::vector<Point> points;
};

// An SVG that is as wide as the page lets it be. Only the positions stretch: text, lines and dots keep their sizes, so
// it is as legible on a phone as on a desktop. Each `style` is a list of CSS classes.
class Plot {
 public:
  Plot(Axis x, Axis y) : x_(std::move(x)), y_(std::move(y)) {}

  void line(std::span<const Point> points, std::string_view style);
  // Each point's level lasts until the next point.
  void steps(std::span<const Point> points, std::string_view style);
  void area_under_steps(std::span<const Point> points, std::string_view style);
  void dots(std::span<const Point> points, std::string_view style);
  // Fills the plot with rows of digits, from the bottom up, in the styles "level1" and so on. Neighbouring columns are
  // merged, to the greater digit, until the SVG of them fits in `max_bytes`.
  void raster(std::span<const std::string> rows, Index max_bytes);

  // Each arm's steps in its own style, and its letter on them where they stand most apart from the others.
  void lettered_steps(std::span<const Curve> curves);

  // The description is plain text, for those who cannot see the plot.
  std::string svg(Index height, std::string_view description) const;

 private:
  using Position = std::pair<long, long>;

  Position position_of(Point point) const;
  std::string step_path(std::span<const Point> points) const;
  void add_path(std::string_view path, std::string_view style);
  double level_at(const Curve& curve, double x) const;
  Point place_for_letter(const Curve& curve, std::span<const Curve> curves, std::span<const Point> letters) const;
  std::string grid() const;

  Axis x_;
  Axis y_;
  std::string paths_;
  std::string overlay_;
};

}  // namespace tarn::ab::html

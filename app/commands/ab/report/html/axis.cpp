#include "app/commands/ab/report/html/axis.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "core/error.h"

namespace tarn::ab::html {
namespace {

constexpr int kMaxTicks = 5;
constexpr double kMargin = 0.05;

struct Unit {
  double size;
  std::string_view symbol;
};

// The largest in which the value is at least 2.
Unit unit_for(Quantity quantity, double value) {
  static constexpr std::array<Unit, 3> kTimes = {{{1e-6, "µs"}, {1e-3, "ms"}, {1, "s"}}};
  static constexpr std::array<Unit, 4> kSizes = {{{1, "B"}, {0x1p10, "KiB"}, {0x1p20, "MiB"}, {0x1p30, "GiB"}}};
  if (quantity == Quantity::kNumber) return {1, ""};
  std::span<const Unit> units = kSizes;
  if (quantity == Quantity::kSeconds) units = kTimes;
  while (units.size() > 1 && value < 2 * units.back().size) units = units.first(units.size() - 1);
  return units.back();
}

// The multiples of 1, 2 or 5 times a power of ten.
std::vector<double> linear_ticks(double low, double high) {
  const double least = (high - low) / kMaxTicks;
  const double power = std::pow(10, std::floor(std::log10(least)));
  const double step = power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
  std::vector<double> ticks;
  for (auto i = static_cast<int>(std::ceil(low / step)); i * step <= high; ++i) ticks.push_back(i * step);
  return ticks;
}

// Powers of ten: with their doubles and halves if there is room, and not all of them if there is none.
std::vector<double> logarithmic_ticks(double low, double high) {
  const double decades = std::log10(high / low);
  // These labels can be longer than a linear axis's.
  const auto stride = static_cast<int>(std::ceil(decades / (kMaxTicks - 0.5)));
  std::vector<double> factors = {1};
  if (decades < 2.5) factors = {1, 3};
  if (decades < 1.6) factors = {1, 2, 5};
  std::vector<double> ticks;
  for (auto exponent = static_cast<int>(std::floor(std::log10(low))); exponent <= std::log10(high); ++exponent) {
    for (const double factor : factors) {
      const double tick = factor * std::pow(10, exponent);
      if (exponent % stride == 0 && tick >= low && tick <= high) ticks.push_back(tick);
    }
  }
  return ticks;
}

Axis labelled(Axis axis, std::string_view name, Quantity quantity) {
  const Unit unit = unit_for(quantity, axis.is_logarithmic ? std::sqrt(axis.low * axis.high) * 10 : axis.high);
  const auto ticks = axis.is_logarithmic ? logarithmic_ticks : linear_ticks;
  for (const double tick : ticks(axis.low / unit.size, axis.high / unit.size)) {
    axis.ticks.push_back({tick * unit.size, fmt::format("{:g}", tick)});
  }
  axis.title = name;
  if (!unit.symbol.empty()) axis.title += fmt::format(" ({})", unit.symbol);
  if (axis.is_logarithmic) axis.title += ", log scale";
  return axis;
}

}  // namespace

Axis Axis::from_zero(std::string_view name, Quantity quantity, double highest) {
  return labelled({.high = highest > 0 ? highest : 1}, name, quantity);
}

Axis Axis::around(std::string_view name, Quantity quantity, double lowest, double highest) {
  if (lowest <= 0) return from_zero(name, quantity, highest * (1 + kMargin));
  if (highest > 10 * lowest) {
    const double margin = std::pow(highest / lowest, kMargin);
    return labelled({lowest / margin, highest * margin, true}, name, quantity);
  }
  // Values that are nearly equal should look so, and would need long labels.
  const double margin = std::max(kMargin * (highest - lowest), 0.01 * highest - (highest - lowest) / 2);
  return labelled({lowest - margin, highest + margin}, name, quantity);
}

Axis Axis::without_labels() const {
  Axis axis = *this;
  axis.title.clear();
  for (Tick& tick : axis.ticks) tick.label.clear();
  return axis;
}

double Axis::place(double value) const {
  value = std::clamp(value, low, high);
  return is_logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
}

}  // namespace tarn::ab::html

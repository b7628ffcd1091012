#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

// Running error analysis. A reference is written as a plain formula over these, and its tolerance comes out with it.
namespace tarn::test {

// A value in double precision, and the most by which a computation of it in floats can be off.
struct Bounded {
  double value = 0;
  double error = 0;
};

using BoundedRow = std::vector<Bounded>;

// Twice the error of one rounding, since a kernel may group its operations differently from the formula.
inline constexpr double kUlp = 0x1p-23;

inline Bounded rounded(double value, double error, double ulps = 1) {
  return {value, error + ulps * kUlp * std::abs(value)};
}

inline Bounded operator-(Bounded a) { return {-a.value, a.error}; }
inline Bounded operator+(Bounded a, Bounded b) { return rounded(a.value + b.value, a.error + b.error); }
inline Bounded operator-(Bounded a, Bounded b) { return a + -b; }

inline Bounded operator*(Bounded a, Bounded b) {
  return rounded(a.value * b.value, std::abs(a.value) * b.error + std::abs(b.value) * a.error + a.error * b.error);
}

inline Bounded operator/(Bounded a, Bounded b) {
  const double quotient = a.value / b.value;
  return rounded(quotient, (a.error + std::abs(quotient) * b.error) / (std::abs(b.value) - b.error));
}

// The CPU's exp() and CUDA's are both good to 2 ulps.
inline Bounded exp_of(Bounded x) { return rounded(std::exp(x.value), std::exp(x.value) * std::expm1(x.error), 2); }
inline Bounded sqrt_of(Bounded x) { return rounded(std::sqrt(x.value), x.error / std::sqrt(x.value)); }
inline Bounded sigmoid_of(Bounded x) { return Bounded{1} / (Bounded{1} + exp_of(-x)); }

// The slopes of these two are at most 1.
inline Bounded softplus_of(Bounded x) { return rounded(std::log1p(std::exp(x.value)), x.error, 3); }
inline Bounded clamp_of(Bounded x, double low, double high) { return {std::clamp(x.value, low, high), x.error}; }

// Added in any order, each of n terms goes through at most n roundings.
inline Bounded sum_of(std::span<const Bounded> terms) {
  Bounded sum;
  for (const Bounded term : terms) {
    sum.value += term.value;
    sum.error += term.error + static_cast<double>(terms.size()) * kUlp / 2 * std::abs(term.value);
  }
  return sum;
}

inline Bounded dot_of(std::span<const Bounded> a, std::span<const Bounded> b) {
  BoundedRow terms(a.size());
  for (size_t i = 0; i < a.size(); ++i) terms[i] = a[i] * b[i];
  return sum_of(terms);
}

inline BoundedRow exactly(std::span<const float> values) {
  BoundedRow row;
  row.reserve(values.size());
  for (const float value : values) row.push_back({value});
  return row;
}

}  // namespace tarn::test

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "tests/ops/support.h"

namespace tarn::test {

TEST_CASE("row operations match double precision at any length, with the same bits on every path") {
  std::mt19937 random(1);
  for (const Index size : {2, 6, 14, 16, 18, 34, 80, 1002}) {
    CAPTURE(size);
    const std::vector<float> x = random_floats(random, size, 40);
    const std::vector<float> y = random_floats(random, size);
    const float top = std::ranges::max(x);
    double squares = 0;
    double exps = 0;
    for (const double value : x) {
      squares += value * value;
      exps += value < x[0] ? 0 : std::exp((value - top) / 16);
    }
    std::vector<double> exact(3 * size);
    for (Index i = 0, half = size / 2; i < size; ++i) {
      exact[i] = x[i] / std::sqrt(squares / static_cast<double>(size) + 0.5) * y[i];
      exact[size + i] = x[i] / (1 + std::exp(-double{x[i]})) * y[i];
      const double turned = i < half ? -x[i + half] : x[i - half];
      exact[2 * size + i] = double{x[i]} * y[i % half] + turned * y[half + i % half];
    }
    exact.insert(exact.end(), {top, exps});

    std::vector<float> expected;
    for (const cpu::Kernels* kernels : all_kernels()) {
      INFO(std::string_view(kernels->isa));
      std::vector<float> out(3 * size);
      kernels->rope(x.data(), y.data(), size, &out[2 * size]);
      kernels->act_and_mul(kSilu, x.data(), y.data(), size, &out[size]);
      kernels->rms_norm(x.data(), y.data(), 0.5F, size, out.data());
      out.insert(out.end(), {kernels->max(x.data(), size), kernels->exp_sum(x.data(), size, top, 1.0F / 16, x[0])});
      for (Index i = 0; i < std::ssize(out); ++i) {
        const bool may_cancel = i / size == 2;
        REQUIRE(out[i] == doctest::Approx(exact[i]).epsilon(1e-6).scale(may_cancel ? 40 : 1e-20));
      }
      if (expected.empty()) expected = out;
      CHECK(same_bits(out, expected));
    }
  }
}

TEST_CASE("quantizing loses no more than the step allows, with the same bits on every path") {
  std::mt19937 random(2);
  constexpr Index kCount = 320;
  // The share of a block's largest magnitude that one value may lose. q4_0 has one level fewer on one side.
  const auto cases = {
      std::pair(DType::kF32, 0.0), {DType::kF16, 0x1p-11}, {DType::kQ8_0, 0.501 / 127}, {DType::kQ4_0, 1.01 / 8}};
  for (const auto& test_case : cases) {
    const DType type = test_case.first;
    for (const float deviation : {1e-9F, 1e-5F, 1.0F, 1e4F}) {
      INFO(layout_of(type).name, " ", deviation);
      std::vector<float> x = random_floats(random, kCount, deviation);
      std::fill_n(x.begin(), 40, 0.0F);
      std::vector<std::byte> expected;
      for (const cpu::Kernels* kernels : all_kernels()) {
        std::vector<std::byte> blocks(bytes_of(type, kCount));
        kernels->encode(type, x.data(), kCount, blocks.data());
        if (expected.empty()) expected = blocks;
        CHECK(blocks == expected);
      }
      std::vector<float> back(kCount);
      cpu::decode_row(type, expected.data(), kCount, back.data());
      for (Index i = 0; i < kCount; ++i) {
        const std::span block(&x[i / 32 * 32], 32);
        const double largest = std::abs(std::ranges::max(block, {}, [](float value) { return std::abs(value); }));
        REQUIRE(std::abs(back[i] - x[i]) <= test_case.second * largest + 128 * 0x1p-25);  // a scale may be subnormal
      }
    }
  }
}

TEST_CASE("every finite half survives the way to a float and back, and a tie goes to the even one") {
  std::vector<std::uint16_t> halves(0x7C00);
  std::iota(halves.begin(), halves.end(), 0);
  std::vector<float> values(halves.size());
  cpu::decode_row(DType::kF16, reinterpret_cast<const std::byte*>(halves.data()), std::ssize(halves), values.data());
  for (size_t i = 0; i < 0x7C00; ++i) {
    const int exponent = static_cast<int>(i >> 10);
    REQUIRE(values[i] ==
            std::ldexp(static_cast<float>(i % 1024 + (exponent > 0 ? 1024 : 0)), std::max(exponent, 1) - 25));
    values.push_back(i + 1 < 0x7C00 ? -(values[i] + values[i + 1]) / 2 : -1e9F);  // the last one saturates
    halves.push_back(0x8000 | std::min<size_t>(i + i % 2, 0x7BFF));
  }
  for (const cpu::Kernels* kernels : all_kernels()) {
    std::vector<std::uint16_t> encoded(halves.size());
    kernels->encode(DType::kF16, values.data(), std::ssize(values), reinterpret_cast<std::byte*>(encoded.data()));
    CHECK(encoded == halves);
  }
}

}  // namespace tarn::test

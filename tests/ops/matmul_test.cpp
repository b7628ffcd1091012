#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "tests/ops/oracles.h"

namespace tarn::test {

TEST_CASE("matmuls of every type match double precision, with the same bits on every path") {
  struct Shape {
    Index rows, cols, tokens;
  };
  std::mt19937 random(1);
  for (size_t index = 0; index < kBlockLayouts.size(); ++index) {
    const auto type = static_cast<DType>(index);
    for (const Shape shape : {Shape{1, 1, 1}, {17, 77, 7}, {65, 600, 15}, {130, 33, 2}, {3, 5000, 3}, {5, 40, 271}}) {
      const Index cols = round_up(shape.cols, layout_of(type).values);
      INFO(layout_of(type).name, " ", shape.rows, " x ", cols, ", tokens ", shape.tokens);
      const std::vector<std::byte> bytes = random_blocks(random, type, shape.rows * cols);
      const StoredTensor stored = {type, shape.rows, cols, bytes.data()};
      std::vector<float> x = exact_activations(random, shape.tokens * cols);
      std::vector<float> rough = random_floats(random, shape.tokens * cols);

      std::vector<float> expected;
      for (int threads = 1; const cpu::Kernels* kernels : all_kernels()) {
        INFO(std::string_view(kernels->isa));
        const Rig rig(*kernels, threads++);
        const Linear layer = {rig.backend->upload_matrix(stored, type), {}};
        const auto multiply = [&](Tensor input) { return copy_of(rig.backend->linear(input, {&layer})); };
        check_against_doubles(stored, x, multiply(view(x, cols)));
        const std::vector<float> together = multiply(view(rough, cols));
        if (expected.empty()) expected = together;
        CHECK(same_bits(together, expected));
        CHECK(same_bits(multiply(view(rough, cols).row_range(shape.tokens - 1, 1)),
                        std::span(expected).last(shape.rows)));
        const Rig crowd(*kernels, 9);  // more threads than strips, which so are divided into panels
        CHECK(same_bits(copy_of(crowd.backend->linear(view(rough, cols).row_range(0, 1), {&layer})),
                        std::span(expected).first(shape.rows)));
        const Linear left_in_file = {rig.backend->upload_table(stored), {}};
        CHECK(same_bits(copy_of(rig.backend->linear(view(rough, cols), {&left_in_file})), expected));
      }
    }
  }
}

TEST_CASE("a token's matmul has the same bits however many tokens share the pass") {
  constexpr Index kRows = 70;
  constexpr Index kTokens = 23;  // past the last count of the small GEMM, with every remainder of a tile
  std::mt19937 random(3);
  for (size_t index = 0; index < kBlockLayouts.size(); ++index) {
    const auto type = static_cast<DType>(index);
    const Index cols = round_up(47, layout_of(type).values);
    const std::vector<std::byte> bytes = random_blocks(random, type, kRows * cols);
    std::vector<float> input = random_floats(random, kTokens * cols);
    const Tensor x = view(input, cols);
    for (const cpu::Kernels* kernels : all_kernels()) {
      const Rig rig(*kernels, 1);
      const Linear layer = {rig.backend->upload_matrix({type, kRows, cols, bytes.data()}, type), {}};
      std::vector<float> one_by_one;
      for (Index tokens = 1; tokens <= kTokens; ++tokens) {
        INFO(layout_of(type).name, " on ", std::string_view(kernels->isa), ", tokens ", tokens);
        const std::vector<float> last = copy_of(rig.backend->linear(x.row_range(tokens - 1, 1), {&layer}));
        one_by_one.insert(one_by_one.end(), last.begin(), last.end());
        REQUIRE(same_bits(copy_of(rig.backend->linear(x.row_range(0, tokens), {&layer})), one_by_one));
      }
    }
  }
}

TEST_CASE("fused matmuls are their parts put together") {
  constexpr Index kRows = 70;
  constexpr Index kCols = 96;
  constexpr Index kTokens = 5;
  std::mt19937 random(2);
  const Rig rig(*all_kernels().front(), 2);
  Backend& ops = *rig.backend;
  const std::vector<float> bias = random_floats(random, kRows);
  const auto upload = [&](DType type) {
    return ops.upload_matrix({type, kRows, kCols, random_blocks(random, type, kRows * kCols).data()}, type);
  };
  Linear first = {upload(DType::kQ4_0), {}};
  const Linear second = {upload(DType::kF16), {}};
  std::vector<float> input = random_floats(random, kTokens * kCols);
  const Tensor x = view(input, kCols);
  const Floats unbiased = ops.linear(x, {&first});
  const Floats b = ops.linear(x, {&second});
  first.bias = ops.upload_vector(bias);

  const Floats both = ops.linear(x, {&first, &second});
  const Floats gated = ops.fused_gate_up(x, first, second, kSilu);
  std::vector<float> sum(kTokens * kRows, 3);
  ops.add_linear(x, first, view(sum, kRows));
  for (Index t = 0; t < kTokens; ++t) {
    for (Index r = 0; r < kRows; ++r) {
      const float a = unbiased.row(t)[r] + bias[r];
      REQUIRE(both.row(t)[r] == a);
      REQUIRE(both.row(t)[kRows + r] == b.row(t)[r]);
      REQUIRE(sum[t * kRows + r] == 3 + a);
      REQUIRE(gated.row(t)[r] == doctest::Approx(a / (1 + std::exp(-double{a})) * b.row(t)[r]).epsilon(1e-6));
    }
  }
}

}  // namespace tarn::test

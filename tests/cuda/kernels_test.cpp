#include <doctest/doctest.h>

#include <cmath>
#include <numeric>

#include "tests/cuda/rig.h"
#include "tests/ops/backend_checks.h"
#include "tests/ops/oracles.h"

namespace tarn::test {

TEST_CASE_FIXTURE(GpuRig, "matmuls of every type match double precision, with the same bits in every kernel") {
  struct Shape {
    Index rows, cols, tokens;
  };
  std::mt19937 random(1);
  for (size_t index = 0; index < kBlockLayouts.size(); ++index) {
    const auto type = static_cast<DType>(index);
    for (const Shape shape : {Shape{1, 1, 17}, {70, 600, 18}, {17, 77, 67}, {3, 4200, 17}}) {
      const Index cols = round_up(shape.cols, layout_of(type).values);
      INFO(layout_of(type).name, " ", shape.rows, " x ", cols, ", tokens ", shape.tokens);
      const std::vector<std::byte> bytes = random_blocks(random, type, shape.rows * cols);
      const StoredTensor stored = {type, shape.rows, cols, bytes.data()};
      const Linear layer = {ops->upload_matrix(stored, type), {}};
      const auto multiply = [&](std::span<const float> x) { return download(ops->linear(upload(x, cols), {&layer})); };

      // The first tokens can be held to the accuracy of floats.
      const std::vector<float> exact = exact_activations(random, 12 * cols);
      std::vector<float> x = random_floats(random, shape.tokens * cols);
      std::ranges::copy(exact, x.begin());
      const std::vector<float> together = multiply(x);
      check_against_doubles(stored, exact, together);
      for (const Index tokens : {1, 7})
        CHECK(same_bits(multiply(std::span(x).last(tokens * cols)), std::span(together).last(tokens * shape.rows)));
    }
  }
}

TEST_CASE_FIXTURE(GpuRig, "fused matmuls are their parts put together") {
  constexpr Index kRows = 70;
  constexpr Index kCols = 96;
  std::mt19937 random(2);
  const std::vector<float> bias = random_floats(random, kRows);
  const auto matrix = [&](DType type) {
    return ops->upload_matrix({type, kRows, kCols, random_blocks(random, type, kRows * kCols).data()}, type);
  };
  for (const Index tokens : {1, 5, 19}) {
    Linear first = {matrix(DType::kQ4_0), {}};
    const Linear second = {matrix(DType::kF16), {}};
    const Floats x = upload(random_floats(random, tokens * kCols), kCols);
    const std::vector<float> unbiased = download(ops->linear(x, {&first}));
    const std::vector<float> b = download(ops->linear(x, {&second}));
    first.bias = ops->upload_vector(bias);

    const std::vector<float> both = download(ops->linear(x, {&first, &second}));
    const std::vector<float> gated = download(ops->fused_gate_up(x, first, second, kSilu));
    const Floats threes = upload(std::vector<float>(tokens * kRows, 3), kRows);
    ops->add_linear(x, first, threes);
    const std::vector<float> sum = download(threes);
    for (Index i = 0; i < tokens * kRows; ++i) {
      const float a = unbiased[i] + bias[i % kRows];
      REQUIRE(both[i + i / kRows * kRows] == a);
      REQUIRE(both[i + i / kRows * kRows + kRows] == b[i]);
      REQUIRE(sum[i] == 3 + a);
      REQUIRE(gated[i] == doctest::Approx(a / (1 + std::exp(-double{a})) * b[i]).epsilon(1e-6));
    }
  }
}

TEST_CASE_FIXTURE(GpuRig, "rows of every type are looked up as the CPU decodes them") {
  std::mt19937 random(3);
  const Batch batch = batch_of({0, 69, 17}, {2, 1});
  for (size_t index = 0; index < kBlockLayouts.size(); ++index) {
    const auto type = static_cast<DType>(index);
    const std::vector<std::byte> bytes = random_blocks(random, type, 70 * 512);
    const StoredTensor stored = {type, 70, 512, bytes.data()};
    const Matrix table = ops->upload_table(stored);
    const Floats out = ops->temporary(3, 512);
    Floats picked;
    ops->step(batch, [&](Index /*rows*/) {
      ops->embed(table, 1, batch, out);
      picked = ops->gather_outputs(out, batch);
    });
    std::vector<float> expected(2 * 512);
    cpu::decode_row(type, stored.row(17), 512, expected.data());
    cpu::decode_row(type, stored.row(69), 512, &expected[512]);
    CHECK(download(picked) == expected);
  }
}

TEST_CASE_FIXTURE(GpuRig, "a matrix larger than the staging buffer arrives whole, with its rows put in order") {
  constexpr Index kRows = 80 * 33;
  constexpr Index kCols = 1024;
  std::vector<float> values(kRows * kCols);
  std::iota(values.begin(), values.end(), 0.0F);
  const StoredTensor stored = {DType::kF32, kRows, kCols, reinterpret_cast<std::byte*>(values.data()), nullptr, 80};
  const Matrix table = ops->upload_table(stored);
  const Batch batch = batch_of({1, 700, 1300, 2000, kRows - 2});
  const Floats out = ops->temporary(batch.rows(), kCols);
  ops->step(batch, [&](Index /*rows*/) { ops->embed(table, 1, batch, out); });
  const std::vector<float> rows = download(out);
  for (Index i = 0; i < batch.rows(); ++i)
    CHECK(same_bits({&rows[i * kCols], kCols}, {reinterpret_cast<const float*>(stored.row(batch.tokens[i])), kCols}));
}

TEST_CASE_FIXTURE(GpuRig, "norms match double precision") {
  std::mt19937 random(4);
  for (const Index size : {2, 255, 1002}) {
    const std::vector<float> x = random_floats(random, 2 * size, 40);
    const std::vector<float> weight = random_floats(random, size);
    const std::vector<float> normed = download(ops->rms_norm(upload(x, size), {ops->upload_vector(weight), 0.5F}));
    double squares = 0;
    for (const double value : std::span(x).last(size)) squares += value * value;
    for (Index i = 0; i < size; ++i) {
      const double exact = x[size + i] / std::sqrt(squares / static_cast<double>(size) + 0.5) * weight[i];
      REQUIRE(normed[size + i] == doctest::Approx(exact).epsilon(1e-6));
    }
  }
}

TEST_CASE_FIXTURE(GpuRig, "attention matches double precision, with the same bits in any chunks") {
  struct Shape {
    Index heads, num_kv_heads, head_dim, tokens, first_wanted, window = 0;
  };
  std::mt19937 random(5);
  for (const CacheTypes types : kCacheTypes) {
    for (const Shape shape : {Shape{1, 1, 2, 3, 0},
                              {7, 1, 64, 70, 30},
                              {4, 2, 80, 131, 97},
                              {9, 1, 512, 66, 63},
                              {2, 1, 32, 2130, 2096},
                              {2, 1, 32, 210, 170, 60}}) {
      INFO(layout_of(types.key).name, " heads of ", shape.head_dim);
      const AttentionProblem problem(
          random, {types.key, types.value, 2, shape.num_kv_heads, shape.head_dim, shape.window > 0, shape.window},
          shape.heads, shape.tokens);
      const std::vector<float> expected = problem.attend(target(), shape.tokens, shape.first_wanted);
      CHECK(relative_error(expected, problem.attend_in_doubles(shape.first_wanted)) < types.error);
      CHECK(same_bits(problem.attend(target(), 11, shape.first_wanted), expected));
    }
  }
}

TEST_CASE("the self-test raises no false alarm, for any type or usual head size" * doctest::test_suite("long")) {
  KernelUse use;
  for (size_t index = 0; index < kBlockLayouts.size(); ++index) use.weight_types.insert(static_cast<DType>(index));
  use.expert_types = use.weight_types;
  for (const DType key : {DType::kF32, DType::kF16, DType::kQ8_0, DType::kQ4_0}) {
    for (const DType value : {DType::kF32, DType::kF16, DType::kQ8_0, DType::kQ4_0}) {
      for (const Index head_dim : {2, 32, 64, 80, 96, 128, 256, 512}) {
        const KvLayout kv = {key, value, 2, 1, head_dim, 1, 100};
        use.attention_layers.insert(use.attention_layers.end(), {kv.full_attention(), kv.sliding()});
      }
    }
  }
  CHECK_NOTHROW(cuda::make_backend_factory(cpu::best_kernels(), 1, {})->check_kernels(use, cuda::open_gpu(0)));
}

TEST_CASE_FIXTURE(GpuRig, "MoE matches double precision") { check_moe(std::array{target()}); }
TEST_CASE_FIXTURE(GpuRig, "LoRA matches double precision") { check_lora(std::array{target()}); }
TEST_CASE_FIXTURE(GpuRig, "the gated delta rule matches double precision") {
  check_gated_delta_rule(std::array{target()});
}
TEST_CASE_FIXTURE(GpuRig, "the short convolution matches double precision") {
  check_gated_short_conv(std::array{target()});
}
TEST_CASE_FIXTURE(GpuRig, "the queries' scale matches double precision") { check_query_scaling(std::array{target()}); }
TEST_CASE_FIXTURE(GpuRig, "sinks in attention match double precision") { check_attention_sinks(std::array{target()}); }

TEST_CASE_FIXTURE(GpuRig, "a NaN stays in its row") { check_nan_stays_in_its_row(target()); }
TEST_CASE_FIXTURE(GpuRig, "a NaN stays in its sequence") { check_nan_stays_in_its_sequence(target()); }
TEST_CASE_FIXTURE(GpuRig, "a NaN stays in its adapter") { check_nan_stays_in_its_adapter(target()); }

}  // namespace tarn::test

#include <doctest/doctest.h>

#include <cmath>

#include "ops/cpu/isa.h"
#include "tests/ops/oracles.h"

namespace tarn::test {
namespace {

// `head` counts through the queries, the keys and the values.
std::span<float> head_in(AttentionProblem& problem, Index token, Index head) {
  return std::span(problem.qkv).subspan(token * problem.cols() + head * problem.kv.head_dim, problem.kv.head_dim);
}

// Of one query head, with a q8 cache and no RoPE. shape(token, query, key, value) changes its random inputs.
template <class Shape>
double q8_error_with(const Shape& shape) {
  constexpr Index kTokens = 200;
  std::mt19937 random(2);
  AttentionProblem problem(random, {DType::kQ8_0, DType::kQ8_0, 2, 1, 64}, 1, kTokens);
  std::ranges::fill(problem.frequencies, 0);
  for (Index t = 0; t < kTokens; ++t) shape(t, head_in(problem, t, 0), head_in(problem, t, 1), head_in(problem, t, 2));
  const std::vector<float> expected = problem.attend(Rig(*all_kernels().front(), 1).target(), kTokens, 0);
  for (const cpu::Kernels* kernels : all_kernels()) {
    INFO(std::string_view(kernels->isa));
    CHECK(same_bits(problem.attend(Rig(*kernels, 1).target(), 50, 0), expected));
  }
  return relative_error(expected, problem.attend_in_doubles(0));
}

}  // namespace

TEST_CASE("attention matches double precision, with the same bits on every path and in any chunks") {
  struct Shape {
    Index heads, num_kv_heads, head_dim, tokens, first_wanted, window = 0;
  };
  std::mt19937 random(1);
  for (const CacheTypes types : kCacheTypes) {
    for (const Shape shape : {Shape{1, 1, 2, 3, 0},
                              {7, 1, 64, 70, 0},
                              {4, 2, 80, 131, 100},
                              {6, 2, 32, 1040, 1005},
                              {2, 2, 256, 515, 510},
                              {2, 1, 32, 140, 0, 5},
                              {4, 2, 32, 1130, 1050, 570}}) {
      INFO(layout_of(types.key).name, " heads of ", shape.head_dim);
      const AttentionProblem problem(
          random, {types.key, types.value, 2, shape.num_kv_heads, shape.head_dim, shape.window > 0, shape.window},
          shape.heads, shape.tokens);

      const std::vector<float> expected =
          problem.attend(Rig(*all_kernels().front(), 1).target(), shape.tokens, shape.first_wanted);
      CHECK(relative_error(expected, problem.attend_in_doubles(shape.first_wanted)) < types.error);
      for (const cpu::Kernels* kernels : all_kernels()) {
        INFO(std::string_view(kernels->isa));
        CHECK(same_bits(problem.attend(Rig(*kernels, 2).target(), 1, shape.first_wanted), expected));
        CHECK(same_bits(problem.attend(Rig(*kernels, 1).target(), 37, shape.first_wanted), expected));
      }
      CHECK(same_bits(problem.attend(Rig(cpu::best_kernels(), 9).target(), 5, shape.first_wanted), expected));
    }
  }
}

TEST_CASE("integer attention stays accurate with a sink token and with outliers, and saturates on no path") {
  using Head = std::span<float>;
  const double bound = kCacheTypes[2].error;
  SUBCASE("the first key takes most of the weight, and has a small value") {
    CHECK(q8_error_with([](Index token, Head query, Head key, Head value) {
            query[5] = 4;
            key[5] = token == 0 ? 14 : 0;
            for (float& x : value) x *= token == 0 ? 0.05F : 1;
          }) < bound);
  }
  SUBCASE("a few tokens have large values") {
    CHECK(q8_error_with([](Index token, Head /*query*/, Head /*key*/, Head value) {
            for (float& x : value) x *= token % 50 == 7 ? 30 : 1;
          }) < bound);
  }
  SUBCASE("one dimension dominates, so that after the rotation every code is near its limit") {
    for (const float sign : {1.0F, -1.0F}) {
      CHECK(q8_error_with([&](Index /*token*/, Head query, Head key, Head value) {
              std::ranges::fill(query, 0.0F);
              query[0] = sign / 1000;
              key[0] = 1000;
              value[0] = 1000 * sign;
            }) < bound);
    }
  }
}

TEST_CASE("in attention, a NaN reaches the tokens from its own on, and no earlier one") {
  constexpr Index kPoisoned = 9;
  std::mt19937 random(3);
  for (const CacheTypes types : kCacheTypes) {
    for (const Index head : {1, 2}) {
      INFO(layout_of(types.key).name, "/", layout_of(types.value).name, ", in the value: ", head == 2);
      AttentionProblem problem(random, {types.key, types.value, 2, 1, 32}, 1, 12);
      const std::vector<float> clean = problem.attend(Rig(cpu::best_kernels(), 1).target(), 12, 0);
      head_in(problem, kPoisoned, head)[3] = NAN;
      for (const cpu::Kernels* kernels : all_kernels()) {
        const std::vector<float> out = problem.attend(Rig(*kernels, 1).target(), 12, 0);
        CHECK(same_bits(std::span(out).first(kPoisoned * 32), std::span(clean).first(kPoisoned * 32)));
        CHECK(std::ranges::all_of(std::span(out).subspan(kPoisoned * 32), [](float x) { return std::isnan(x); }));
      }
    }
  }
}

TEST_CASE("sequences that share a prefix get the same bits from attention together as alone") {
  struct Sequence {
    Index family, shared_blocks, first_position, rows;
  };
  // Two prefixes, interleaved. Sequences leave them after no split, one or two, and in the middle of one.
  constexpr auto kSequences = std::to_array<Sequence>({{0, 16, 1030, 1},
                                                       {1, 8, 512, 1},
                                                       {0, 11, 1100, 3},
                                                       {0, 7, 600, 1},
                                                       {1, 8, 1020, 9},
                                                       {0, 16, 1024, 60},
                                                       {0, 8, 520, 1}});
  constexpr Index kBlocks = 18;
  std::mt19937 random(4);
  for (const CacheTypes types : {kCacheTypes[1], kCacheTypes[2]}) {
    const AttentionProblem problem(random, {types.key, types.value, 2, 1, 32}, 2, kBlocks * kBlockTokens);
    Rig rig(cpu::best_kernels(), 1);
    const KeyTransform transform = problem.key_transform(*rig.backend);
    const auto step = [&](Rig& on, const Batch& batch, Index first_input, bool is_wanted) {
      const auto rows = std::span(problem.qkv).subspan(first_input * problem.cols(), batch.rows() * problem.cols());
      return problem.step(on.target(), batch, rows, transform, is_wanted);
    };
    const Buffer<std::byte> cache(rig.memory.cache(), (2 + kSequences.size()) * kBlocks, problem.kv.block_bytes());
    for (Index block = 0; block < cache.rows(); ++block) {
      std::byte* data = cache.row(block);
      Batch batch = {problem.kv, {}, {}, {}, {}};
      add_run(batch, kBlockTokens, 0).blocks = &data;
      step(rig, batch, block, false);
    }

    std::array<std::array<std::byte*, kBlocks>, kSequences.size()> tables{};
    Batch together = {problem.kv, {}, {}, {}, {}};
    std::vector<float> expected;
    for (Index i = 0; const Sequence sequence : kSequences) {
      for (Index b = 0; b < kBlocks; ++b)
        tables[i][b] = cache.row((b < sequence.shared_blocks ? sequence.family : 2 + i) * kBlocks + b);
      Batch alone = {problem.kv, {}, {}, {}, {}};
      add_run(alone, sequence.rows, sequence.first_position).blocks = tables[i].data();
      std::ranges::copy(step(rig, alone, together.rows(), true), back_inserter(expected));
      add_run(together, sequence.rows, sequence.first_position).blocks = tables[i++].data();
    }
    for (const int threads : {1, 2, 9}) {
      Rig other(cpu::best_kernels(), threads);
      CHECK(same_bits(step(other, together, 0, true), expected));
    }
  }
}

TEST_CASE("attention's scratch stays small in a long context, however many threads could share it") {
  constexpr Index kRows = 48;
  constexpr Index kFirst = 32768 - kRows;
  const KvLayout kv = {DType::kQ8_0, DType::kQ8_0, 1, 1, 32};
  std::vector<std::byte> block(kv.block_bytes());
  const std::vector<std::byte*> blocks(32768 / kBlockTokens, block.data());
  const Batch batch = {kv, std::vector<Token>(kRows), {}, {{0, kRows, kFirst, blocks.data()}}, {}};
  std::vector<float> queries(kRows * 32 * kv.head_dim);
  std::vector<float> out(queries.size());
  const Rig rig(cpu::best_kernels(), 4);
  rig.backend->attention(view(queries, 32 * kv.head_dim), {}, batch, 0, view(out, 32 * kv.head_dim));
  CHECK(rig.memory.usage().requested.peak_bytes < kMiB);
}

}  // namespace tarn::test

#include <doctest/doctest.h>

#include "ops/cpu/isa.h"
#include "tests/ops/oracles.h"

namespace tarn::test {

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

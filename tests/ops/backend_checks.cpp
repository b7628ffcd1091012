#include "tests/ops/backend_checks.h"

#include <doctest/doctest.h>

#include <cstring>

#include "tests/ops/oracles.h"
#include "tests/ops/problems.h"

namespace tarn::test {
namespace {

using Results = std::vector<float>;

// Returns the results, which are the same on every target.
Results run_on_all(std::span<const Target> targets, FunctionRef<Results(const Target&)> run) {
  Results first = run(targets.front());
  for (const Target& target : targets.subspan(1)) {
    INFO(target.name);
    CHECK(same_bits(run(target), first));
  }
  return first;
}

void check_within_bounds(const Results& results, const BoundedRow& reference) {
  REQUIRE(results.size() == reference.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!(std::abs(results[i] - reference[i].value) <= reference[i].error))
      FAIL("value ", i, " is ", results[i], ", and should be ", reference[i].value, " ± ", reference[i].error);
  }
}

bool is_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

// run(poison) puts that number into the inputs of the rows for which is_poisoned() is true. A NaN must show in each of
// them, or the request would go on with wrong results.
void check_other_rows(Index rows, FunctionRef<bool(Index)> is_poisoned, FunctionRef<Results(float)> run) {
  const Results clean = run(1);
  REQUIRE(is_finite(clean));
  const Index cols = std::ssize(clean) / rows;
  for (const float poison : {NAN, INFINITY}) {
    const Results results = run(poison);
    for (Index row = 0; row < rows; ++row) {
      INFO("row ", row, " with ", poison);
      const std::span<const float> values = std::span(results).subspan(row * cols, cols);
      if (!is_poisoned(row)) REQUIRE(same_bits(values, std::span(clean).subspan(row * cols, cols)));
      if (is_poisoned(row) && std::isnan(poison)) REQUIRE(!is_finite(values));
    }
  }
}

void fill_rows(std::vector<float>& values, Index cols, Index first_row, Index rows, float poison) {
  std::fill_n(&values[first_row * cols], rows * cols, poison);
}

// A poisoned sequence fills a KV block, which a clean one then takes over. That runs a prefill of 5 rows and a decode
// of 1, each in a batch behind as many rows of another poisoned sequence.
Results attend_in_recycled_block(const Target& target, CacheTypes types, float poison) {
  std::mt19937 random(1);
  const AttentionProblem problem(random, {types.key, types.value, 2, 2, 40}, 4, kBlockTokens);
  const Buffer<std::byte> cache(target.memory.cache(), 2, problem.kv.block_bytes());
  const std::array blocks = {cache.row(0), cache.row(1)};
  const KeyTransform transform = problem.key_transform(target.ops);
  const auto step = [&](Index position, Index rows, std::initializer_list<Index> block_of_each_sequence) {
    Batch batch = {problem.kv, {}, {}, {}, {}};
    for (const Index block : block_of_each_sequence) add_run(batch, rows, position).blocks = &blocks[block];
    std::vector<float> qkv(problem.qkv.begin(), problem.qkv.begin() + batch.rows() * problem.cols());
    fill_rows(qkv, problem.cols(), 0, rows, poison);
    return problem.step(target, batch, qkv, transform, rows < kBlockTokens);
  };
  step(0, kBlockTokens, {0});
  Results results = step(0, 5, {1, 0});
  std::ranges::copy(step(5, 1, {1, 0}), back_inserter(results));
  return results;
}

}  // namespace

void check_moe(std::span<const Target> targets) {
  std::mt19937 random(1);
  // More experts than a warp has lanes, and more rows than a strip.
  for (const MoeProblem::Shape shape : {MoeProblem::Shape{DType::kF32, 7, 24, 70, 4, 2},
                                        {DType::kF16, 4, 32, 8, 40, 4, false, true},
                                        {DType::kBF16, 1, 70, 16, 3, 3},
                                        {DType::kQ4_0, 3, 64, 32, 4, 2},
                                        {DType::kF32, 5, 24, 8, 40, 4, true, false, RouterScoring::kSigmoidScores}}) {
    INFO(layout_of(shape.type).name);
    const MoeProblem problem(random, shape);
    check_within_bounds(run_on_all(targets, [&](const Target& target) { return problem.run(target); }),
                        problem.reference());
  }
}

void check_lora(std::span<const Target> targets) {
  std::mt19937 random(2);
  for (const Index tokens : {1, 5, 19}) {  // a GPU has a kernel for each of these
    for (const DType type : {DType::kF16, DType::kQ8_0}) {
      INFO(layout_of(type).name, ", tokens ", tokens);
      const LoraProblem problem(random, type, is_quantized(type) ? 32 : 5, tokens);
      check_within_bounds(run_on_all(targets, [&](const Target& target) { return problem.run(target); }),
                          problem.reference());
    }
  }
}

void check_gated_delta_rule(std::span<const Target> targets) {
  std::mt19937 random(3);
  for (const DeltaShape shape : {DeltaShape{2, 4, 20, 32, 4}, {1, 1, 40, 64, 2}, {2, 6, 8, 32, 3, true}}) {
    INFO("keys of ", shape.key_head_dim);
    const DeltaRuleProblem problem(random, shape, {7, 1, 4});
    const Results whole = run_on_all(targets, [&](const Target& target) { return problem.run(target, 7); });
    check_within_bounds(whole, problem.reference());
    for (const Index chunk : {1, 2}) CHECK(same_bits(problem.run(targets.back(), chunk), whole));
  }
}

void check_gated_short_conv(std::span<const Target> targets) {
  std::mt19937 random(8);
  for (const ShortConvShape shape : {ShortConvShape{530, 3}, {7, 5}}) {
    INFO("channels: ", shape.channels);
    const ShortConvProblem problem(random, shape, {7, 1, 4});
    const Results whole = run_on_all(targets, [&](const Target& target) { return problem.run(target, 7); });
    check_within_bounds(whole, problem.reference());
    for (const Index chunk : {1, 2}) CHECK(same_bits(problem.run(targets.back(), chunk), whole));
  }
}

void check_query_scaling(std::span<const Target> targets) {
  constexpr Index kCols = 300;
  constexpr QueryScaling kScale = {0.375F, 0.125F, 16};
  std::mt19937 random(9);
  Batch batch;
  for (const Index position : {0, 14, 100000}) add_run(batch, 3, position);
  const std::vector<float> queries = random_floats(random, batch.rows() * kCols);
  BoundedRow reference;
  for (Index i = 0; i < std::ssize(queries); ++i) {
    const double intervals = std::floor(static_cast<double>(batch.positions[i / kCols]) / 16);
    reference.push_back(rounded(queries[i] * 0.375 * (1 + 0.125 * std::log1p(intervals)), 0, 4));
  }
  const auto run = [&](const Target& target) {
    const Floats scaled = target.upload(queries, kCols);
    target.ops.step(batch, [&](Index /*rows*/) { target.ops.scale_queries(batch, kScale, scaled); });
    return target.download(scaled);
  };
  check_within_bounds(run_on_all(targets, run), reference);
}

void check_attention_sinks(std::span<const Target> targets) {
  struct Shape {
    Index tokens, first_wanted, window;
  };
  std::mt19937 random(4);
  for (const CacheTypes types : {kCacheTypes[0], kCacheTypes[2]}) {
    // The last is long enough for both back ends to split its keys, and a sink must still count once.
    for (const Shape shape : {Shape{6, 0, 0}, {70, 66, 9}, {516, 514, 0}}) {
      INFO(layout_of(types.key).name, ", tokens ", shape.tokens);
      AttentionProblem problem(random, {types.key, types.value, 2, 2, 32, shape.window > 0, shape.window}, 4,
                               shape.tokens);
      // From a tenth of the keys' total weight to twice that total, since each key weighs about e^0.5.
      const float log_total = std::log(static_cast<float>(shape.window > 0 ? shape.window : shape.tokens)) + 0.5F;
      problem.sinks = {log_total - 2.3F, log_total + 0.7F, log_total, log_total - 1};
      const Results results =
          run_on_all(targets, [&](const Target& target) { return problem.attend(target, 4, shape.first_wanted); });
      CHECK(relative_error(results, problem.attend_in_doubles(shape.first_wanted)) < types.error);
    }
  }
}

void check_nan_stays_in_its_row(const Target& target) {
  constexpr Index kCols = 256;
  Backend& ops = target.ops;
  std::mt19937 random(5);
  const auto is_second = [](Index row) { return row == 1; };
  for (const Index rows : {3, 17}) {
    std::vector<float> x = random_floats(random, rows * kCols);
    const auto check = [&](std::string_view operation, FunctionRef<Floats(Floats)> apply) {
      INFO(operation, " of ", rows, " rows");
      check_other_rows(rows, is_second, [&](float poison) {
        fill_rows(x, kCols, 1, 1, poison);
        return target.download(apply(target.upload(x, kCols)));
      });
    };
    for (const DType type : {DType::kF16, DType::kQ4_0, DType::kQ2_K}) {  // floats, a zero point, and a minimum
      const Linear layer = RandomLinear(random, type, 5, kCols).upload(ops);
      check(layout_of(type).name, [&](Floats input) { return ops.fused_gate_up(input, layer, layer, kClampedSwiglu); });
    }
    const Norm norm = {ops.upload_vector(random_floats(random, kCols)), 1e-5F};
    check("rms_norm", [&](Floats input) { return ops.rms_norm(input, norm); });
    check("act_and_mul and soft_cap", [&](Floats input) {
      ops.act_and_mul(input, kGelu, input);
      ops.soft_cap(30, input);
      return input;
    });
  }
  for (const auto& [renormalize, scoring] : {std::pair(false, RouterScoring::kSoftmaxScores),
                                             {true, RouterScoring::kSoftmaxScores},
                                             {true, RouterScoring::kSigmoidScores}}) {
    MoeProblem problem(random, {DType::kQ8_0, 3, 32, 32, 3, 2, renormalize, false, scoring});
    check_other_rows(3, is_second, [&](float poison) {
      fill_rows(problem.x, 32, 1, 1, poison);
      fill_rows(problem.logits, 3, 1, 1, poison);
      return problem.run(target);
    });
  }
}

void check_nan_stays_in_its_sequence(const Target& target) {
  for (const CacheTypes types : kCacheTypes) {
    INFO(layout_of(types.key).name, "/", layout_of(types.value).name);
    const auto is_poisoned = [](Index row) { return row < 5 || row == 10; };
    check_other_rows(12, is_poisoned, [&](float poison) { return attend_in_recycled_block(target, types, poison); });
  }
  std::mt19937 random(6);
  DeltaRuleProblem problem(random, {1, 2, 16, 32, 4}, {3, 3, 3});
  const auto is_second_sequence = [](Index row) { return row / 3 == 1; };
  check_other_rows(9, is_second_sequence, [&](float poison) {
    fill_rows(problem.inputs, problem.shape.input_cols(), 3, 3, poison);
    return problem.run(target, 2);
  });
  ShortConvProblem conv(random, {20, 3}, {3, 3, 3});
  check_other_rows(9, is_second_sequence, [&](float poison) {
    fill_rows(conv.inputs, conv.input_cols, 3, 3, poison);
    return conv.run(target, 2);
  });
}

void check_nan_stays_in_its_adapter(const Target& target) {
  std::mt19937 random(7);
  const auto uses_second_adapter = [](Index row) { return (LoraProblem::adapters_of(row) & 2) != 0; };
  for (const Index tokens : {1, 5, 19}) {
    for (const auto matrices : {&LoraProblem::a, &LoraProblem::b}) {
      INFO("tokens ", tokens, ", in B: ", matrices == &LoraProblem::b);
      LoraProblem problem(random, DType::kF32, 4, tokens);
      check_other_rows(tokens, uses_second_adapter, [&](float poison) {
        std::memcpy((problem.*matrices)[1].bytes.data(), &poison, sizeof poison);
        return problem.run(target);
      });
    }
  }
}

}  // namespace tarn::test

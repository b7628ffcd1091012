#pragma once

#include <array>

#include "tests/ops/support.h"

// The operations in plain double precision, for every back end's tests.
namespace tarn::test {

// Fails the test unless `result` starts with the products of `x`.
void check_against_doubles(const StoredTensor& weights, const std::vector<float>& x, const std::vector<float>& result);

// One sequence in the second of two layers, which may slide, with random queries, keys and values.
struct AttentionProblem {
  AttentionProblem(std::mt19937& random, KvLayout layout, Index query_heads, Index length);

  Index query_cols() const { return heads * kv.head_dim; }
  Index cols() const { return (heads + 2 * kv.num_kv_heads) * kv.head_dim; }
  // Any that is true to its description, since none may change the result.
  KeyTransform key_transform(Backend& backend) const;
  // Stores the keys and values of these rows of `qkv`, and returns their attention if it is wanted.
  std::vector<float> step(const Target& target, const Batch& batch, std::span<const float> rows,
                          const KeyTransform& transform, bool is_wanted) const;
  // Feeds the tokens in chunks, and attends for those from `first_wanted` on.
  std::vector<float> attend(const Target& target, Index chunk, Index first_wanted) const;
  std::vector<double> attend_in_doubles(Index first_wanted) const;

  KvLayout kv;
  Index heads;
  Index tokens;
  std::vector<float> qkv;
  std::vector<double> frequencies;
  std::vector<float> sinks = {};  // none, or one for each query head
};

struct CacheTypes {
  DType key;
  DType value;
  double error;  // about twice what rounding normal values to the type causes
};

inline constexpr std::array kCacheTypes = {
    CacheTypes{DType::kF32, DType::kF32, 2e-6},   CacheTypes{DType::kF16, DType::kF16, 6e-4},
    CacheTypes{DType::kQ8_0, DType::kQ8_0, 0.02}, CacheTypes{DType::kQ4_0, DType::kQ4_0, 0.25},
    CacheTypes{DType::kF16, DType::kQ8_0, 0.012}, CacheTypes{DType::kQ8_0, DType::kF16, 0.02}};

double relative_error(const std::vector<float>& got, const std::vector<double>& exact);

}  // namespace tarn::test

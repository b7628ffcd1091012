#include "tests/ops/oracles.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tarn::test {

// The weights are widened by decode_row, which tests/oracle holds to the gguf package.
void check_against_doubles(const StoredTensor& weights, const std::vector<float>& x, const std::vector<float>& result) {
  std::vector<float> wide(weights.rows * weights.cols);
  cpu::decode_row(weights.type, weights.data, std::ssize(wide), wide.data());
  // Codes are summed with their offset, so rounding errors go by the range of the weights, even in a row of small ones.
  const double largest = std::abs(std::ranges::max(wide, {}, [](float w) { return std::abs(w); }));
  for (Index r = 0; r < weights.rows; ++r) {
    const float* row = &wide[r * weights.cols];
    for (Index t = 0; t < std::ssize(x) / weights.cols; ++t) {
      double sum = 0;
      double size = 0;
      for (Index c = 0; c < weights.cols; ++c) {
        sum += double{row[c]} * x[t * weights.cols + c];
        size += largest * std::abs(x[t * weights.cols + c]);
      }
      if (!(std::abs(result[t * weights.rows + r] - sum) <= 1e-6 * size))
        FAIL("row ", r, " of token ", t, " should be ", sum);
    }
  }
}

AttentionProblem::AttentionProblem(std::mt19937& random, KvLayout layout, Index query_heads, Index length)
    : kv(layout), heads(query_heads), tokens(length), qkv(random_floats(random, tokens * cols())) {
  for (Index i = 0; i < kv.head_dim / 2; ++i) frequencies.push_back(std::pow(0.8, i));
}

KeyTransform AttentionProblem::key_transform(Backend& backend) const {
  std::vector<float> shift;
  std::vector<float> key_factors;
  std::vector<float> query_factors;
  for (Index i = 0; i < kv.num_kv_heads * kv.head_dim; ++i) {
    // A shift moves all the scores of a query alike, but not its sink.
    shift.push_back(sinks.empty() ? static_cast<float>(i % 7 - 3) / 16 : 0);
    key_factors.push_back(static_cast<float>(8 + i % 3) / (i % 5 == 0 ? -9.0F : 9.0F));
    query_factors.push_back(1 / key_factors.back());
  }
  return {backend.upload_vector(shift), backend.upload_vector(key_factors), backend.upload_vector(query_factors)};
}

std::vector<float> AttentionProblem::step(const Target& target, const Batch& batch, std::span<const float> rows,
                                          const KeyTransform& transform, bool is_wanted) const {
  Backend& ops = target.ops;
  const Floats input = target.upload(rows, cols());
  const Floats sink_logits = sinks.empty() ? Floats() : target.upload(sinks, heads);
  const Floats queries = ops.temporary(batch.rows(), query_cols());
  const Floats cos_sin = ops.temporary(batch.rows(), kv.head_dim);
  const Floats out = ops.temporary(is_wanted ? batch.rows() : 0, query_cols());
  ops.step(batch, [&](Index /*rows*/) {
    ops.rope_table(batch, {frequencies}, cos_sin);
    ops.rope_and_cache_kv(input, {{}, {}, {}, cos_sin, transform}, batch, 1, queries);
    if (is_wanted) ops.attention(queries, sink_logits, batch, 1, out);
  });
  return target.download(out);
}

std::vector<float> AttentionProblem::attend(const Target& target, Index chunk, Index first_wanted) const {
  std::vector<Buffer<std::byte>> cache(ceil_div(tokens, kBlockTokens));
  std::vector<std::byte*> blocks;
  blocks.reserve(cache.size());
  for (auto& block : cache) blocks.push_back((block = {target.memory.cache(), 1, kv.block_bytes()}).data());

  const KeyTransform transform = key_transform(target.ops);
  std::vector<float> out;
  for (Index first = 0, rows = 0; first < tokens; first += rows) {
    rows = first < first_wanted ? first_wanted : std::min(chunk, tokens - first);
    if (kv.of(1).is_sliding)
      std::fill_n(blocks.begin(), std::max<Index>(first + 1 - kv.window, 0) / kBlockTokens, nullptr);
    Batch batch = {kv, {}, {}, {}, {}};
    Batch::Run& run = add_run(batch, rows, first);
    run.blocks = run.sliding_blocks = blocks.data();
    const std::span<const float> part = std::span(qkv).subspan(first * cols(), rows * cols());
    std::ranges::copy(step(target, batch, part, transform, first >= first_wanted), back_inserter(out));
  }
  return out;
}

std::vector<double> AttentionProblem::attend_in_doubles(Index first_wanted) const {
  const Index size = kv.head_dim;
  std::vector<double> turned(qkv.begin(), qkv.end());
  const auto head = [&](Index token, Index index) { return &turned[token * cols() + index * size]; };
  for (Index token = 0; token < tokens; ++token) {
    for (Index i = 0; i < size / 2; ++i) {
      const double angle = static_cast<double>(token) * frequencies[i];
      for (Index h = 0; h < heads + kv.num_kv_heads; ++h) {
        double& real = head(token, h)[i];
        double& imaginary = head(token, h)[size / 2 + i];
        std::tie(real, imaginary) = std::pair(real * std::cos(angle) - imaginary * std::sin(angle),
                                              imaginary * std::cos(angle) + real * std::sin(angle));
      }
    }
  }
  std::vector<double> out;
  for (Index token = first_wanted; token < tokens; ++token) {
    for (Index h = 0; h < heads; ++h) {
      const Index key_head = heads + h / (heads / kv.num_kv_heads);
      std::vector<double> sum(size);
      double total = sinks.empty() ? 0 : std::exp(double{sinks[h]});
      for (Index key = std::max<Index>(token + 1 - kv.of(1).window, 0); key <= token; ++key) {
        const double weight = std::exp(
            std::inner_product(head(token, h), head(token, h) + size, head(key, key_head), 0.0) / std::sqrt(size));
        total += weight;
        for (Index i = 0; i < size; ++i) sum[i] += weight * head(key, key_head + kv.num_kv_heads)[i];
      }
      for (const double value : sum) out.push_back(value / total);
    }
  }
  return out;
}

double relative_error(const std::vector<float>& got, const std::vector<double>& exact) {
  double errors = 0;
  for (size_t i = 0; i < exact.size(); ++i) errors += (got[i] - exact[i]) * (got[i] - exact[i]);
  return std::sqrt(errors / std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0));
}

}  // namespace tarn::test

#include "tests/ops/support.h"

#include <cstring>
#include <stdexcept>

#include "ops/cpu/isa.h"

namespace tarn::cpu {
// Only tarn_emulated_tests links these, and only those that this CPU cannot run natively.
[[gnu::weak]] extern const Kernels emulated_avx_vnni_kernels;
[[gnu::weak]] extern const Kernels emulated_avx512_kernels;
}  // namespace tarn::cpu

namespace tarn::test {

std::vector<const cpu::Kernels*> all_kernels() {
  std::vector<const cpu::Kernels*> tables(cpu::supported_kernels().begin(), cpu::supported_kernels().end());
  const bool has_avx2 = tables.size() > 1;
  for (const cpu::Kernels* emulated : {&cpu::emulated_avx_vnni_kernels, &cpu::emulated_avx512_kernels}) {
    if (emulated != nullptr && has_avx2) tables.push_back(emulated);
  }
  return tables;
}

Floats Target::upload(std::span<const float> values, Index cols) const {
  Floats tensor(memory.temporaries(), std::ssize(values) / cols, cols);
  memory.device().write(std::as_bytes(values), tensor.data());
  return tensor;
}

std::vector<float> Target::download(Tensor x) const {
  const std::span<const float> values = ops.read_back(x);
  return {values.begin(), values.end()};
}

Batch::Run& add_run(Batch& batch, Index rows, Index first_position) {
  // The CUDA back end copies a run's block table even for an operation that reads no block.
  static const std::vector<std::byte*> no_blocks(2048);
  if (first_position + rows > std::ssize(no_blocks) * kBlockTokens) throw std::length_error("lengthen no_blocks");
  batch.runs.push_back({batch.rows(), rows, first_position, no_blocks.data()});
  batch.tokens.resize(batch.rows() + rows);
  for (Index i = 0; i < rows; ++i) batch.positions.push_back(first_position + i);
  return batch.runs.back();
}

Batch batch_of(const std::vector<Token>& tokens, std::vector<Index> output_rows) {
  Batch batch;
  while (batch.rows() < std::ssize(tokens)) add_run(batch, 1, 0);
  batch.tokens = tokens;
  batch.output_rows = std::move(output_rows);
  return batch;
}

std::vector<float> random_floats(std::mt19937& random, Index count, float deviation) {
  std::vector<float> values(count);
  std::normal_distribution<float> normal(0, deviation);
  for (float& value : values) value = normal(random);
  return values;
}

bool same_bits(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

}  // namespace tarn::test

#pragma once

#include <random>
#include <span>
#include <vector>

#include "ops/cpu/cpu_backend.h"
#include "ops/quant/random_inputs.h"
#include "tests/unreliable_memory.h"

namespace tarn::test {

// The scalar definition first, then all that this CPU can run, emulated ones too.
std::vector<const cpu::Kernels*> all_kernels();

// Any back end, with the memory that its tensors lie in.
struct Target {
  Floats upload(std::span<const float> values, Index cols) const;
  std::vector<float> download(Tensor x) const;

  Backend& ops;
  Memory& memory;
  std::string_view name;
};

// A CPU back end whose temporaries start out as NaN.
struct Rig {
  Rig(const cpu::Kernels& kernels, int threads)
      : backend(cpu::make_backend_factory(kernels, threads)->make_backend(memory, {})), isa(kernels.isa) {}

  Target target() { return {*backend, memory, isa}; }

  UnreliableMemory system;
  Memory memory{system.under("malloc")};
  std::unique_ptr<Backend> backend;
  std::string_view isa;
};

// Adds rows of one sequence, which has no KV cache unless the caller gives it blocks.
Batch::Run& add_run(Batch& batch, Index rows, Index first_position);

// A sequence for each token.
Batch batch_of(const std::vector<Token>& tokens, std::vector<Index> output_rows = {});

std::vector<float> random_floats(std::mt19937& random, Index count, float deviation = 1);

inline Tensor view(std::vector<float>& values, Index cols) {
  return {values.data(), std::ssize(values) / cols, cols, cols};
}
inline std::vector<float> copy_of(const Floats& values) { return {values.data(), values.data() + values.size()}; }

bool same_bits(std::span<const float> a, std::span<const float> b);

}  // namespace tarn::test

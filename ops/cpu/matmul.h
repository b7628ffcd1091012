#pragma once

#include <span>

#include "ops/backend.h"
#include "ops/cpu/context.h"

namespace tarn::cpu {

// Enough tokens to make unpacking cheap, and a whole number of every instruction set's tiles.
inline constexpr Index kMaxTaskTokens = 264;

inline Index strips_of(const Linear& layer) { return ceil_div(layer.weights.rows, kStripRows); }

// Multiplies one set of activations by one or more weight matrices. It quantizes the activations once, if any of the
// weights are quantized.
class Matmul {
 public:
  // `layers` are all that compute() will be given, or an example of each kind. `strips` is how many strips they have in
  // all.
  Matmul(const Context& context, Tensor x, std::span<const Linear* const> layers, Index strips);

  // The most that one takes from the allocator, for at most this many rows of `x`.
  static Index scratch_bytes(Index rows, std::span<const Linear* const> layers, int threads);

  struct Task {
    Index first_row;  // counted as if every layer had whole strips
    Index first_token;
    Index tokens;  // at most task_tokens()
    int thread;

    float* destination(Tensor out, Index token) const { return out.row(first_token + token) + first_row; }
  };

  Index task_tokens() const { return task_tokens_; }
  Index task_rows() const { return task_rows_; }
  void for_each_task(FunctionRef<void(Task)> work) const;

  // The task's part of layer(x), in one of its thread's two scratch buffers.
  Tensor compute(const Linear& layer, const Task& task, int slot = 0) const;

  // Its part of activation(gate(x)) * up(x).
  void compute_gate_up(const Linear& gate, const Linear& up, Activation activation, const Task& task, Tensor out) const;

 private:
  const std::byte* strip_of(const Matrix& weights, const Task& task) const;

  const Context& context_;
  Tensor x_;
  Index strips_;
  Index task_tokens_;
  Index task_rows_;
  Floats sums_;
  Buffer<std::byte> repacked_;
  Buffer<QuantizedBlock> blocks_;
};

}  // namespace tarn::cpu

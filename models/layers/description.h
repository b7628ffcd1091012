#pragma once

#include "models/checkpoint/checkpoint.h"
#include "models/layers/parts.h"

namespace tarn {

// Selects one of two matrices that a tensor holds in alternating blocks of rows.
struct InterleavedHalf {
  Index block_rows = 0;  // zero selects the whole tensor
  Index which = 0;       // 0 or 1
};

// Either checks the tensors that it is asked for, or loads them. Sizes are those of the result.
class TensorSource {
 public:
  virtual ~TensorSource() = default;

  virtual Matrix matrix(const std::string& name, Index rows, Index cols, InterleavedHalf half) = 0;
  virtual std::vector<LoraWeights> loras(const std::string& name, InterleavedHalf half) = 0;
  virtual Matrix table(std::string_view name, Index rows, Index cols) = 0;

  // A small tensor, column after column. A source that only checks gives no values, and uploads none.
  virtual std::vector<float> values(const std::string& name, Index rows, Index cols, InterleavedHalf half) = 0;
  virtual Floats upload(std::span<const float> values) = 0;
  virtual void prepare(Experts& experts) = 0;
};

// Asks `source` for each of a decoder's tensors, by name and shape. Checking and loading share this one list. It leaves
// out what follows from them, such as RoPE frequencies.
Weights describe_weights(const Checkpoint& checkpoint, TensorSource& source);
MtpWeights describe_mtp_weights(const Checkpoint& mtp, TensorSource& source);

}  // namespace tarn

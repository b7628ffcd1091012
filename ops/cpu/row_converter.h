#pragma once

#include "core/tensor.h"
#include "ops/cpu/context.h"
#include "ops/quant/quantizer.h"
#include "ops/stored_tensor.h"

namespace tarn::cpu {

// Converts the rows of a stored tensor to another type, with scratch for each of the context's threads.
class RowConverter {
 public:
  RowConverter(const Context& context, const StoredTensor& stored, DType type)
      : kernels_(context.kernels),
        stored_(stored),
        type_(type),
        generated_(context.memory, stored.generator ? context.threads : 0, stored.row_bytes()),
        dequantized_(context.memory, type == stored.type ? 0 : context.threads, stored.cols),
        encoded_(context.memory, dequantized_.rows(), bytes_of(type, stored.cols)) {}

  // Valid until this thread's next call.
  const std::byte* row(Index index, int thread) const {
    const std::byte* values = stored_.row(index, stored_.generator ? generated_.row(thread) : nullptr);
    if (type_ == stored_.type) return values;
    decode_row(stored_.type, values, stored_.cols, dequantized_.row(thread));
    const auto encode = type_ == DType::kQ8_0 || type_ == DType::kQ4_0 ? kernels_.encode : quantize_row;
    encode(type_, dequantized_.row(thread), stored_.cols, encoded_.row(thread));
    return encoded_.row(thread);
  }

 private:
  const Kernels& kernels_;
  StoredTensor stored_;
  DType type_;
  Buffer<std::byte> generated_;
  Floats dequantized_;
  Buffer<std::byte> encoded_;
};

}  // namespace tarn::cpu

#pragma once

#include <string>
#include <vector>

#include "core/dtype.h"

namespace tarn {

enum class GgufType : std::uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kText, kArray, kU64, kI64, kF64 };

inline constexpr Index kGgufAlignment = 32;  // of each tensor, unless a file says otherwise

// Builds what comes before the tensors' data in a GGUF file of version 3.
class GgufHeader {
 public:
  // Other readers insist on each key's type, which T so has to be. It may be a vector.
  template <class T>
  void set(std::string_view key, const T& value) {
    ++key_count_;
    append(keys_, key);
    append(keys_, type_of(value));
    append(keys_, value);
  }

  // Their data follows in the same order, each padded to kGgufAlignment. `rows` counts those of all the matrices in
  // a stack, and `matrices` is zero if it is none.
  void add_tensor(std::string_view name, DType type, Index rows, Index cols, Index matrices) {
    ++tensor_count_;
    append(tensors_, name);
    append(tensors_, std::uint32_t{cols == 1 ? 1U : matrices == 0 ? 2U : 3U});
    if (cols > 1) append(tensors_, cols);
    append(tensors_, matrices == 0 ? rows : rows / matrices);
    if (matrices > 0) append(tensors_, matrices);
    append(tensors_, std::uint32_t{layout_of(type).gguf_code});
    append(tensors_, data_bytes_);
    data_bytes_ += round_up(rows * bytes_of(type, cols), kGgufAlignment);
  }

  Index data_bytes() const { return data_bytes_; }

  std::string bytes() const {
    std::string bytes = "GGUF";
    append(bytes, std::uint32_t{3});
    append(bytes, tensor_count_);
    append(bytes, key_count_);
    bytes.append(keys_).append(tensors_);
    bytes.resize(round_up(std::ssize(bytes), kGgufAlignment));
    return bytes;
  }

 private:
  static GgufType type_of(std::uint32_t /*value*/) { return GgufType::kU32; }
  static GgufType type_of(std::int32_t /*value*/) { return GgufType::kI32; }
  static GgufType type_of(float /*value*/) { return GgufType::kF32; }
  static GgufType type_of(bool /*value*/) { return GgufType::kBool; }
  static GgufType type_of(std::string_view /*value*/) { return GgufType::kText; }
  template <class T>
  static GgufType type_of(const std::vector<T>& /*value*/) {
    return GgufType::kArray;
  }

  template <class T>
  static void append(std::string& bytes, const T& value) {
    static_assert(!std::is_array_v<T> && !std::is_pointer_v<T>, "text goes as a string_view");
    if constexpr (std::is_scalar_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      append(bytes, std::ssize(value));
      bytes.append(value);
    } else {
      append(bytes, type_of(typename T::value_type{}));
      append(bytes, std::ssize(value));
      for (const auto& element : value) append(bytes, element);
    }
  }

  std::string keys_;
  std::string tensors_;
  Index key_count_ = 0;
  Index tensor_count_ = 0;
  Index data_bytes_ = 0;
};

}  // namespace tarn

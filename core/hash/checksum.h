#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tarn {

// A running XXH3 hash of a list of values, as fast as memory can be read. It detects corruption, but not forgery.
class Checksum {
 public:
  Checksum& add(std::string_view bytes);

  template <class T>
  Checksum& add_all(std::span<T> values) {
    return add({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }

  template <class... Numbers>
  Checksum& add_numbers(Numbers... numbers) {
    (add_all(std::span(&numbers, 1)), ...);
    return *this;
  }

  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0;
};

}  // namespace tarn

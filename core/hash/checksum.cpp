#include "core/hash/checksum.h"

#include <xxhash.h>

namespace tarn {

Checksum& Checksum::add(std::string_view bytes) {
  value_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), value_);
  return *this;
}

}  // namespace tarn

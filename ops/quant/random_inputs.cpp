#include "ops/quant/random_inputs.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/quant/quantized_block.h"

namespace tarn {

std::vector<std::byte> random_blocks(std::mt19937& random, DType type, Index values) {
  const BlockLayout& layout = layout_of(type);
  std::vector<std::byte> bytes(bytes_of(type, values));
  for (std::byte* block = bytes.data(); block != bytes.data() + bytes.size(); block += layout.bytes) {
    // Blocks of one repeated byte are those that could saturate a narrow sum.
    constexpr std::array kFills = {0xFFU, 0x80U, 0x7FU, 0x00U};
    const size_t fill = random() % 16;
    for (Index i = 0; i < layout.bytes; ++i)
      block[i] = static_cast<std::byte>(fill < kFills.size() ? kFills[fill] : random());
    if (type == DType::kF32 || type == DType::kBF16) {
      std::byte& top = block[layout.bytes - 1];
      top = (top & std::byte{0x81}) | std::byte{0x3C};
    }
    if (type == DType::kMXFP4) block[0] = (block[0] & std::byte{7}) | std::byte{120};
    if (type == DType::kIQ1_M) block[55] = (block[55] & std::byte{0x8F}) | std::byte{0x20};  // the top of its factor
    for (Index half = layout.narrow_begin; half + 1 < layout.narrow_end && type != DType::kBF16; half += 2) {
      block[half + 1] = (block[half + 1] & std::byte{0x87}) | std::byte{0x20};
    }
  }
  return bytes;
}

std::vector<float> exact_activations(std::mt19937& random, Index count) {
  std::vector<float> x(count);
  for (Index first = 0; first < count; first += cpu::kQuantBlockSize) {
    const float unit = std::ldexp(random() % 2 == 0 ? 1.0F : -1.0F, -static_cast<int>(5 + random() % 4));
    const bool saturating = random() % 4 == 0;
    for (Index i = first; i < std::min(first + cpu::kQuantBlockSize, count); ++i) {
      x[i] = unit * (saturating || i == first ? 127 : static_cast<float>(random() % 255) - 127);
    }
  }
  return x;
}

}  // namespace tarn

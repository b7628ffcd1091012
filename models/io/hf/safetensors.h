#pragma once

#include <filesystem>

#include "models/checkpoint/checkpoint.h"

namespace tarn {

inline constexpr std::string_view kSafetensorsFile = "model.safetensors";
inline constexpr std::string_view kSafetensorsIndex = "model.safetensors.index.json";

// The files that hold a folder's weights: the single one, or those that the index names.
std::vector<std::string> safetensors_shards(const std::filesystem::path& folder);

// The codes or the scales of a matrix in MXFP4.
struct ByteTensor {
  const MappedFile* file;
  std::span<const std::byte> bytes;
};

struct Safetensors {
  // Adds a file's tensors, under their own names. They lie in `file`.
  void add(const MappedFile& file);

  TensorMap floats;
  std::map<std::string, ByteTensor> packed;
};

}  // namespace tarn

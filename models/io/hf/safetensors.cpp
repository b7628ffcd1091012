#include "models/io/hf/safetensors.h"

#include <cstring>
#include <set>

#include "models/io/common/json_file.h"
#include "models/io/common/wrong_file.h"

namespace tarn {
namespace {

DType read_type(const std::string& name, const Json& entry) {
  const auto type = field<std::string>(entry, "dtype");
  if (type == "F32") return DType::kF32;
  if (type == "F16") return DType::kF16;
  if (type == "BF16") return DType::kBF16;
  throw Error(fmt::format("the type {:.80} of tensor {:.128} is not supported", type, name),
              "use F32, F16 or BF16 weights, or a GGUF");
}

Error senseless(const std::string& name) {
  return Error(fmt::format("the shape or place of tensor {:.128} makes no sense", name), "download the file again");
}

// Its rows and columns.
std::pair<Index, Index> read_shape(const std::string& name, const Json& entry) {
  const Json& shape = member(entry, "shape");
  if (!shape.is_array()) throw senseless(name);
  Index values = 1;
  for (const Json& dimension : shape) {
    const auto size = value_as<Index>(dimension, "shape");
    if (size <= 0 || size > (Index{1} << 48) / values) throw senseless(name);
    values *= size;
  }
  const Index cols = shape.size() < 2 ? 1 : shape.back().get<Index>();
  return {values / cols, cols};
}

std::span<const std::byte> locate(const MappedFile& file, Index data_offset, const std::string& name, const Json& entry,
                                  Index bytes) {
  const Json& offsets = member(entry, "data_offsets");
  if (!offsets.is_array() || offsets.size() != 2) throw senseless(name);
  const auto begin = value_as<Index>(offsets[0], "data_offsets");
  const auto end = value_as<Index>(offsets[1], "data_offsets");
  if (begin < 0 || end < begin || end - begin != bytes) throw senseless(name);
  if (end > file.size() - data_offset) throw_truncated(file, fmt::format("tensor {:.128}", name));
  return {file.data() + data_offset + begin, static_cast<size_t>(bytes)};
}

}  // namespace

std::vector<std::string> safetensors_shards(const std::filesystem::path& folder) {
  if (std::filesystem::exists(folder / kSafetensorsFile)) return {std::string(kSafetensorsFile)};
  const std::filesystem::path index_path = folder / kSafetensorsIndex;
  if (!std::filesystem::exists(index_path)) return {};
  const Json index = read_json(index_path);
  std::set<std::string> names;
  at_place(index_path.string(), [&] {
    for (const Json& value : member(index, "weight_map")) {
      const auto name = value_as<std::string>(value, "weight_map");
      if (name.find('/') != std::string::npos)
        throw Error(fmt::format("the shard '{:.128}' is outside the folder", name), "download the model again");
      names.insert(name);
    }
  });
  return {names.begin(), names.end()};
}

void Safetensors::add(const MappedFile& file) {
  refuse_failed_download(file);
  std::uint64_t header_size = 0;
  constexpr Index kPrefix = sizeof header_size;
  if (file.size() <= kPrefix) throw_truncated(file, "its header");
  if (file.text()[kPrefix] != '{') throw Error(At(file.path()), "not a safetensors file", "download it again");
  std::memcpy(&header_size, file.data(), kPrefix);
  if (header_size > static_cast<std::uint64_t>(file.size() - kPrefix)) throw_truncated(file, "its header");

  at_place(file.path(), [&] {
    const Json header = parse_json(file.text().substr(kPrefix, header_size));
    std::vector<std::span<const std::byte>> places;
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      const auto [rows, cols] = read_shape(name, entry);
      const bool is_packed = member(entry, "dtype") == "U8" && (name.ends_with("_blocks") || name.ends_with("_scales"));
      const DType type = is_packed ? DType::kMXFP4 : read_type(name, entry);
      const auto place = locate(file, kPrefix + static_cast<Index>(header_size), name, entry,
                                rows * (is_packed ? cols : bytes_of(type, cols)));
      const bool is_new = is_packed ? packed.emplace(name, ByteTensor{&file, place}).second
                                    : floats.emplace(name, StoredTensor{type, rows, cols, place.data(), &file}).second;
      if (!is_new) throw Error(fmt::format("tensor {:.128} is in two shards", name), "download the model again");
      places.push_back(place);
    }
    refuse_overlap(file, std::move(places));
  });
}

}  // namespace tarn

#include "models/io/gguf/gguf_file.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/error.h"
#include "models/io/common/limits.h"
#include "models/io/common/wrong_file.h"

namespace tarn {
namespace {

static_assert(std::endian::native == std::endian::little, "model files are read in place");

std::string unsupported_type_name(std::uint32_t code) {
  static const std::map<std::uint32_t, std::string_view> names = {
      {9, "Q8_1"},   {15, "Q8_K"},  {24, "I8"},    {25, "I16"},  {26, "I32"},  {27, "I64"},    {28, "F64"},
      {34, "TQ1_0"}, {35, "TQ2_0"}, {40, "NVFP4"}, {41, "Q1_0"}, {42, "Q2_0"}, {43, "F8_E4M3"}};
  return names.contains(code) ? std::string(names.at(code)) : std::to_string(code);
}

Error damaged(const MappedFile& file, std::string_view what) {
  return Error(At(file.path()), fmt::format("the file is damaged: {}", what), "download it again");
}

}  // namespace

class GgufFile::Reader {
 public:
  Reader(const MappedFile& file, Index offset) : file_(file), offset_(offset) {}

  Index offset() const { return offset_; }

  std::string_view bytes(std::uint64_t count) {
    require_in_file(count);
    offset_ += static_cast<Index>(count);
    if (offset_ > kMaxHeaderBytes)
      throw damaged(file_, fmt::format("its header is over the limit of {} MiB", kMaxHeaderBytes / kMiB));
    return file_.text().substr(offset_ - count, count);
  }

  template <class T>
  T read() {
    T value;
    const std::string_view stored = bytes(sizeof value);
    std::memcpy(&value, stored.data(), stored.size());
    return value;
  }

  std::string_view text() { return bytes(read<std::uint64_t>()); }

  // Of things that take at least a byte each.
  Index count(Index most, std::string_view things) {
    const auto count = read<std::uint64_t>();
    require_in_file(count);
    if (count > static_cast<std::uint64_t>(most))
      throw damaged(file_, fmt::format("it claims {} {}, and the limit is {}", count, things, most));
    return static_cast<Index>(count);
  }

  double number(GgufType type) {
    switch (type) {
      case GgufType::kU8:
      case GgufType::kBool: return read<std::uint8_t>();
      case GgufType::kI8: return read<std::int8_t>();
      case GgufType::kU16: return read<std::uint16_t>();
      case GgufType::kI16: return read<std::int16_t>();
      case GgufType::kU32: return read<std::uint32_t>();
      case GgufType::kI32: return read<std::int32_t>();
      case GgufType::kF32: return read<float>();
      case GgufType::kU64: return static_cast<double>(read<std::uint64_t>());
      case GgufType::kI64: return static_cast<double>(read<std::int64_t>());
      case GgufType::kF64: return read<double>();
      default:
        throw damaged(file_, fmt::format("the value at byte {} has the unknown type {}", offset_,
                                         static_cast<std::uint32_t>(type)));
    }
  }

  // Reads past a value.
  Value value(GgufType type, int depth = 0) {
    if (depth > kMaxGgufListDepth)
      throw damaged(file_, fmt::format("arrays are nested too deeply at byte {}", offset_));
    Value result = {type, type == GgufType::kArray, 1, 0};
    if (result.is_array) {
      result.type = read<GgufType>();
      result.count = count(kMaxGgufListItems, "items in a list");
    }
    result.offset = offset_;
    for (Index i = 0; i < result.count; ++i) {
      if (result.type == GgufType::kArray) {
        value(GgufType::kArray, depth + 1);
      } else if (result.type == GgufType::kText) {
        text();
      } else {
        number(result.type);
      }
    }
    return result;
  }

 private:
  void require_in_file(std::uint64_t count) const {
    if (count > static_cast<std::uint64_t>(file_.size() - offset_)) throw_truncated(file_, "its header");
  }

  const MappedFile& file_;
  Index offset_;
};

GgufFile::GgufFile(const std::string& path) : file_(std::make_shared<MappedFile>(path)) {
  refuse_failed_download(*file_);
  if (!std::string_view("GGUF").starts_with(file_->text().substr(0, 4))) {
    throw Error(At(path), "not a GGUF file", "give a .gguf file, a Hugging Face folder, or owner/repo",
                ErrorCode::kNotAModel);
  }
  Reader reader(*file_, 0);
  reader.bytes(4);
  const auto version = reader.read<std::uint32_t>();
  if (version != 2 && version != 3) {
    throw Error(At(path),
                fmt::format("{} is not supported", version > 0xFFFF && version % 0x10000 == 0
                                                       ? "big-endian GGUF"
                                                       : fmt::format("GGUF version {}", version)),
                "convert the model again, to little-endian GGUF version 3");
  }
  const Index tensors = reader.count(kMaxGgufTensors, "tensors");
  const Index keys = reader.count(kMaxGgufKeys, "keys");
  for (Index i = 0; i < keys; ++i) read_key(reader);
  for (Index i = 0; i < tensors; ++i) read_tensor_info(reader);

  alignment_ = integer("general.alignment").value_or(kGgufAlignment);
  if (alignment_ <= 0 || !std::has_single_bit(static_cast<std::uint64_t>(alignment_))) {
    throw damaged(*file_, fmt::format("its alignment, {}, is no power of two", alignment_));
  }
  data_offset_ = round_up(reader.offset(), alignment_);
}

void GgufFile::read_key(Reader& reader) {
  const std::string_view key = reader.text();
  if (!values_.emplace(key, reader.value(reader.read<GgufType>())).second) {
    throw damaged(*file_, fmt::format("the key '{:.80}' occurs twice", key));
  }
}

void GgufFile::read_tensor_info(Reader& reader) {
  TensorInfo& info = infos_.emplace_back();
  const std::string_view name = reader.text();
  const auto rank = reader.read<std::uint32_t>();
  if (name.size() > 128 || rank < 1 || rank > 4) {
    throw damaged(
        *file_, fmt::format("the entry of tensor {}, before byte {}, makes no sense", infos_.size(), reader.offset()));
  }
  info.name = name;
  for (std::uint32_t i = 0; i < rank; ++i) info.sizes.push_back(reader.read<std::uint64_t>());
  info.type = reader.read<std::uint32_t>();
  info.offset = reader.read<std::uint64_t>();
}

const GgufFile::Value* GgufFile::find(std::string_view key, bool is_array, bool is_text) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return nullptr;
  const Value& value = found->second;
  if (value.is_array != is_array || (value.type == GgufType::kText) != is_text || value.type == GgufType::kArray) {
    throw Error(At(file_->path()),
                fmt::format("{} is supported only as {} {}{}", key, is_array ? "a list of" : "a single",
                            is_text ? "string" : "number", is_array ? "s" : ""),
                "convert the model again");
  }
  return &value;
}

std::vector<std::string> GgufFile::keys() const {
  std::vector<std::string> keys;
  keys.reserve(values_.size());
  for (const auto& [key, value] : values_) keys.push_back(key);
  return keys;
}

bool GgufFile::has_list(std::string_view key) const {
  const auto found = values_.find(key);
  return found != values_.end() && found->second.is_array;
}

std::optional<double> GgufFile::real(std::string_view key) const {
  const Value* value = find(key, false, false);
  if (value == nullptr) return {};
  if (value->given) return std::get<double>(*value->given);
  return Reader(*file_, value->offset).number(value->type);
}

std::optional<Index> GgufFile::integer(std::string_view key) const {
  const std::optional<double> value = real(key);
  if (!value) return {};
  if (!(std::abs(*value) < 0x1p53) || *value != std::floor(*value)) {
    throw damaged(*file_, fmt::format("{} is {}, where a whole number belongs", key, *value));
  }
  return static_cast<Index>(*value);
}

std::optional<std::string_view> GgufFile::text(std::string_view key) const {
  const Value* value = find(key, false, true);
  if (value == nullptr) return {};
  if (value->given) return std::get<std::string>(*value->given);
  return Reader(*file_, value->offset).text();
}

std::vector<double> GgufFile::numbers(std::string_view key) const {
  const Value* value = find(key, true, false);
  if (value == nullptr) return {};
  if (value->given) return std::get<std::vector<double>>(*value->given);
  Reader reader(*file_, value->offset);
  std::vector<double> numbers(value->count);
  for (double& number : numbers) number = reader.number(value->type);
  return numbers;
}

std::vector<std::string_view> GgufFile::texts(std::string_view key) const {
  const Value* value = find(key, true, true);
  if (value == nullptr) return {};
  Reader reader(*file_, value->offset);
  std::vector<std::string_view> texts(value->count);
  for (std::string_view& text : texts) text = reader.text();
  return texts;
}

void GgufFile::set(const std::string& key, NewValue value) {
  const auto* list = std::get_if<std::vector<double>>(&value);
  const GgufType type = std::holds_alternative<std::string>(value) ? GgufType::kText : GgufType::kF64;
  const Index count = list != nullptr ? std::ssize(*list) : 1;
  values_.insert_or_assign(key, Value{type, list != nullptr, count, 0, std::move(value)});
}

void GgufFile::rename(const std::string& key, const std::string& new_key) {
  if (auto node = values_.extract(key)) values_.insert_or_assign(new_key, std::move(node.mapped()));
}

void GgufFile::shorten_list(std::string_view key, Index count) {
  if (!has_list(key)) return;
  Value& value = values_.find(key)->second;
  value.count = std::min(value.count, count);
  if (value.given) std::get<std::vector<double>>(*value.given).resize(value.count);
}

const BlockLayout* GgufFile::find_layout(const TensorInfo& info) const {
  const auto* layout = std::ranges::find(kBlockLayouts, info.type, &BlockLayout::gguf_code);
  if (layout == kBlockLayouts.end()) {
    throw Error(At(file_->path()),
                fmt::format("the type {} of tensor {} is not supported", unsupported_type_name(info.type), info.name),
                fmt::format("use a file with these types: {}", list_names(kBlockLayouts, &BlockLayout::name)));
  }
  return layout;
}

void GgufFile::check_tensor_types() const {
  for (const TensorInfo& info : infos_) find_layout(info);
}

StoredTensor GgufFile::locate(const TensorInfo& info) const {
  const BlockLayout* layout = find_layout(info);
  const auto bad_tensor = [&](std::string_view what) {
    return damaged(*file_, fmt::format("tensor {} {}", info.name, what));
  };
  Index values = 1;
  for (const std::uint64_t size : info.sizes) {
    if (size == 0) throw bad_tensor("has a dimension of zero");
    if (size > static_cast<std::uint64_t>((Index{1} << 48) / values)) throw bad_tensor("is impossibly large");
    values *= static_cast<Index>(size);
  }
  const Index cols = info.sizes.size() == 1 ? 1 : static_cast<Index>(info.sizes[0]);
  if (cols % layout->values != 0)
    throw bad_tensor(fmt::format("has rows that are not whole blocks of {}", layout->name));
  if (info.offset % alignment_ != 0) throw bad_tensor("is not aligned");

  StoredTensor tensor = {static_cast<DType>(layout - kBlockLayouts.begin()), values / cols, cols, nullptr, file_.get()};
  const Index last_offset = file_->size() - data_offset_ - tensor.bytes();
  if (last_offset < 0 || info.offset > static_cast<std::uint64_t>(last_offset)) {
    throw_truncated(*file_, fmt::format("tensor {}", info.name));
  }
  tensor.data = file_->data() + data_offset_ + info.offset;
  return tensor;
}

void GgufFile::add_tensors_to(TensorMap& tensors) const {
  std::vector<std::span<const std::byte>> places;
  for (const TensorInfo& info : infos_) {
    StoredTensor tensor = locate(info);
    places.emplace_back(tensor.data, tensor.bytes());
    for (const auto& view : info.views) tensor = view(tensor);
    if (!tensors.emplace(info.name, std::move(tensor)).second)
      throw damaged(*file_, fmt::format("tensor {} occurs twice", info.name));
  }
  refuse_overlap(*file_, std::move(places));
}

}  // namespace tarn

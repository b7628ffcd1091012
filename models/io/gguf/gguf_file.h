#pragma once

#include <optional>
#include <variant>

#include "models/checkpoint/checkpoint.h"
#include "models/io/gguf/gguf_header.h"

namespace tarn {

template <class T>
T required(std::optional<T> value, std::string_view key) {
  if (!value) throw Error(fmt::format("the key {} is missing", key), "download or convert the model again");
  return *value;
}

// One GGUF file, of version 2 or 3. No count, offset or shape in it is trusted.
class GgufFile {
 public:
  struct TensorInfo {
    std::string name;
    std::vector<std::uint64_t> sizes;  // the fastest-changing first
    std::uint32_t type = 0;
    std::uint64_t offset = 0;
    // Applied in order to the tensor as the file holds it.
    std::vector<std::function<StoredTensor(const StoredTensor&)>> views;
  };
  using NewValue = std::variant<double, std::string, std::vector<double>>;

  explicit GgufFile(const std::string& path);

  const std::shared_ptr<const MappedFile>& mapping() const { return file_; }

  bool has(std::string_view key) const { return values_.contains(key); }
  std::vector<std::string> keys() const;

  // Each is empty if the key is absent, and throws if its value is of another kind.
  std::optional<Index> integer(std::string_view key) const;  // booleans too
  std::optional<double> real(std::string_view key) const;
  std::optional<std::string_view> text(std::string_view key) const;
  bool has_list(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;
  std::vector<std::string_view> texts(std::string_view key) const;

  // Not checked before this call, so that a vocabulary can be read from a model that cannot be run.
  void add_tensors_to(TensorMap& tensors) const;

  // The part of those checks that needs only the header.
  void check_tensor_types() const;

  const std::vector<TensorInfo>& tensor_infos() const { return infos_; }

  // These change what the calls above see, and never the file. The last three do nothing if the key is absent.
  std::vector<TensorInfo>& tensor_infos() { return infos_; }
  void set(const std::string& key, NewValue value);
  void erase(const std::string& key) { values_.erase(key); }
  void rename(const std::string& key, const std::string& new_key);  // which it replaces
  void shorten_list(std::string_view key, Index count);

 private:
  class Reader;

  struct Value {
    GgufType type;  // of its elements, if it is an array
    bool is_array;
    Index count;
    Index offset;
    std::optional<NewValue> given = {};  // in place of what lies at `offset`
  };

  void read_key(Reader& reader);
  void read_tensor_info(Reader& reader);
  const Value* find(std::string_view key, bool is_array, bool is_text) const;
  const BlockLayout* find_layout(const TensorInfo& info) const;
  StoredTensor locate(const TensorInfo& info) const;

  std::shared_ptr<const MappedFile> file_;
  std::map<std::string, Value, std::less<>> values_;
  std::vector<TensorInfo> infos_;
  Index alignment_ = 0;
  Index data_offset_ = 0;
};

}  // namespace tarn

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Just enough of the wire format for sentencepiece's ModelProto, whose header is not installed.
namespace tarn::protobuf {

class Writer {
 public:
  Writer& number(int field, std::uint64_t value) { return varint(field << 3).varint(value); }
  Writer& real(int field, float value) {
    return varint(field << 3 | 5).append({reinterpret_cast<const char*>(&value), sizeof value});
  }
  Writer& text(int field, std::string_view value) { return varint(field << 3 | 2).varint(value.size()).append(value); }
  Writer& message(int field, const Writer& value) { return text(field, value.bytes_); }
  const std::string& bytes() const { return bytes_; }

 private:
  Writer& varint(std::uint64_t value);
  Writer& append(std::string_view bytes);

  std::string bytes_;
};

// A number that is given twice has its last value.
std::optional<std::uint64_t> read_number(std::string_view message, int field);

// A text or a message. Repeats are joined, which is how messages merge.
std::string read_bytes(std::string_view message, int field);

}  // namespace tarn::protobuf

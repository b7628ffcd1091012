#include "models/text/tokenizer/protobuf.h"

#include "core/function_ref.h"

namespace tarn::protobuf {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

// Each value of that field and type is passed on, as its number or its bytes.
void for_each_value(std::string_view message, std::uint64_t field, WireType wanted,
                    FunctionRef<void(std::uint64_t, std::string_view)> on_value) {
  while (!message.empty()) {
    const std::uint64_t key = take_varint(message);
    const std::uint64_t type = key & 7;
    const std::uint64_t number = type == kVarint || type == kLengthDelimited ? take_varint(message) : 0;
    const size_t size = type == kLengthDelimited ? number : type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0;
    const std::string_view bytes = message.substr(0, size);
    message.remove_prefix(bytes.size());
    if (key == (field << 3 | wanted)) on_value(number, bytes);
  }
}

}  // namespace

Writer& Writer::varint(std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
  bytes_ += static_cast<char>(value);
  return *this;
}

Writer& Writer::append(std::string_view bytes) {
  bytes_ += bytes;
  return *this;
}

std::optional<std::uint64_t> read_number(std::string_view message, int field) {
  std::optional<std::uint64_t> last;
  for_each_value(message, field, kVarint, [&](std::uint64_t number, std::string_view /*bytes*/) { last = number; });
  return last;
}

std::string read_bytes(std::string_view message, int field) {
  std::string all;
  for_each_value(message, field, kLengthDelimited,
                 [&](std::uint64_t /*size*/, std::string_view bytes) { all += bytes; });
  return all;
}

}  // namespace tarn::protobuf

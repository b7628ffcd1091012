#include "core/utf8.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <iterator>
#include <utility>

namespace tarn {
namespace {

using Utf8 = boost::locale::utf::utf_traits<char>;

constexpr char32_t kReplacementCodePoint = 0xFFFD;
constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

bool begins_character(char byte) { return (byte & 0xC0) != 0x80; }

struct Character {
  size_t length;  // the bytes that fit a character so far; at least one
  enum { kWhole, kUnfinished, kIllFormed } state;
};

// Follows the Unicode standard's table of well-formed byte sequences.
Character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {1, Character::kWhole};
  if (lead < 0xC2 || lead > 0xF4) return {1, Character::kIllFormed};
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  const int second_min = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int second_max = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < length; ++i) {
    if (i == bytes.size()) return {i, Character::kUnfinished};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < (i == 1 ? second_min : 0x80) || byte > (i == 1 ? second_max : 0xBF)) return {i, Character::kIllFormed};
  }
  return {length, Character::kWhole};
}

}  // namespace

size_t valid_utf8_prefix(std::string_view bytes) {
  size_t length = 0;
  while (length < bytes.size()) {
    const Character next = first_character(bytes.substr(length));
    if (next.state != Character::kWhole) break;
    length += next.length;
  }
  return length;
}

Index count_characters(std::string_view text) { return std::ranges::count_if(text, begins_character); }

size_t character_start(std::string_view text, size_t at) {
  while (at > 0 && at < text.size() && !begins_character(text[at])) --at;
  return at;
}

char32_t take_code_point(std::string_view& text) {
  const Character first = first_character(text);
  const char* bytes = text.data();
  text.remove_prefix(first.length);
  return first.state == Character::kWhole ? Utf8::decode_valid(bytes) : kReplacementCodePoint;
}

std::u32string decode_utf8(std::string_view text) {
  std::u32string code_points;
  while (!text.empty()) code_points += take_code_point(text);
  return code_points;
}

std::string encode_utf8(char32_t code_point) {
  if (!boost::locale::utf::is_valid_codepoint(code_point)) return std::string(kReplacement);
  std::string bytes;
  Utf8::encode(code_point, std::back_inserter(bytes));
  return bytes;
}

std::string Utf8Stream::push(std::string_view bytes) {
  pending_ += bytes;
  std::string text;
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const Character next = first_character(rest);
    if (next.state == Character::kUnfinished) break;
    text += next.state == Character::kWhole ? rest.substr(0, next.length) : kReplacement;
    rest.remove_prefix(next.length);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return text;
}

std::string Utf8Stream::finish() { return std::string(std::exchange(pending_, {}).empty() ? "" : kReplacement); }

std::string to_valid_utf8(std::string_view bytes) {
  Utf8Stream stream;
  const std::string text = stream.push(bytes);
  return text + stream.finish();
}

std::string escape_controls(std::string_view bytes, std::string_view keep) {
  const std::string text = to_valid_utf8(bytes);
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte == 0xC2 && static_cast<unsigned char>(text[i + 1]) < 0xA0) {
      escaped += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    } else if ((byte < 0x20 || byte == 0x7F) && keep.find(text[i]) == std::string_view::npos) {
      escaped += byte == '\n' ? "\\n" : fmt::format("\\x{:02x}", byte);
    } else {
      escaped += text[i];
    }
  }
  return escaped;
}

}  // namespace tarn

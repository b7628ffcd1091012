#pragma once

#include <string>
#include <string_view>

#include "core/basics.h"

namespace tarn {

// The length of the longest prefix that is well-formed UTF-8.
size_t valid_utf8_prefix(std::string_view bytes);

// Of a text in UTF-8: its code points, and where the one begins that has the byte at this position.
Index count_characters(std::string_view text);
size_t character_start(std::string_view text, size_t at);

// Removes the first character of a text that has one. An ill-formed character counts as U+FFFD.
char32_t take_code_point(std::string_view& text);
std::u32string decode_utf8(std::string_view text);

// A surrogate, or a value beyond Unicode's range, becomes U+FFFD.
std::string encode_utf8(char32_t code_point);

// Turns bytes that arrive in pieces into valid UTF-8. An unfinished character is held back; an ill-formed one
// becomes U+FFFD.
class Utf8Stream {
 public:
  std::string push(std::string_view bytes);
  std::string finish();

 private:
  std::string pending_;
};

std::string to_valid_utf8(std::string_view bytes);

// Valid UTF-8 in which control characters, other than those in `keep`, are spelled out, so that they cannot drive a
// terminal.
std::string escape_controls(std::string_view bytes, std::string_view keep = {});

}  // namespace tarn

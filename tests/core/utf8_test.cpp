#include "core/utf8.h"

#include <doctest/doctest.h>

#include <random>

namespace tarn {

TEST_CASE("ill-formed UTF-8 is replaced as Unicode recommends") {
  CHECK(to_valid_utf8("aé€😀") == "aé€😀");
  CHECK(to_valid_utf8("\xC0\xAF") == "��");            // too long a form
  CHECK(to_valid_utf8("\xED\xA0\x80") == "���");       // a surrogate
  CHECK(to_valid_utf8("\xF4\x90\x80\x80") == "����");  // beyond U+10FFFF
  CHECK(to_valid_utf8("\xF0\x9F\x98z") == "�z");
  CHECK(to_valid_utf8("z\xE2\x82") == "z�");
}

TEST_CASE("code points are decoded and encoded as the compiler does it") {
  const std::string_view text = "\x7F\u0080\u07FF\u0800\uD7FF\uE000\uFFFF\U00010000\U0010FFFF";
  const std::u32string_view code_points = U"\x7F\u0080\u07FF\u0800\uD7FF\uE000\uFFFF\U00010000\U0010FFFF";
  CHECK((decode_utf8(text) == code_points));
  std::string encoded;
  for (const char32_t code_point : code_points) encoded += encode_utf8(code_point);
  CHECK(encoded == text);

  CHECK((decode_utf8("\xC0\xAF\xF0\x9F\x98z\xE2\x82") == U"���z�"));
  for (const char32_t invalid : {0xD800U, 0xDFFFU, 0x110000U}) CHECK(encode_utf8(invalid) == "�");
}

TEST_CASE("a stream gives the same valid text however its bytes are cut") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string bytes = "aé€😀😀€éa";
    bytes[random() % bytes.size()] = static_cast<char>(random());
    Utf8Stream stream;
    std::string text;
    for (size_t at = 0, size = 0; at < bytes.size(); at += size) {
      size = 1 + random() % 3;
      const std::string part = stream.push(bytes.substr(at, size));
      REQUIRE(valid_utf8_prefix(part) == part.size());
      text += part;
    }
    REQUIRE(text + stream.finish() == to_valid_utf8(bytes));
  }
}

TEST_CASE("control characters cannot reach a terminal") {
  const std::string escaped = escape_controls("a\x1B[2J\r\x7F\xC2\x9Bé\n", "\n");
  CHECK(escaped.find_first_of("\x1B\r\x7F\x9B") == std::string::npos);
  CHECK(escaped.ends_with("é\n"));
}

}  // namespace tarn

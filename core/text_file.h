#pragma once

#include <memory>
#include <string>
#include <string_view>

// Text as editors and shells save it.
namespace tarn {

// Turns a file's bytes, as they come, into UTF-8 with no byte order mark. Unless it is given an
// encoding, it knows UTF-16 by that mark, and takes all else for UTF-8. Ill-formed text stays ill-formed.
class TextDecoder {
 public:
  // `encoding` is a name that iconv knows, or empty. Throws a UsageError for any other.
  explicit TextDecoder(const std::string& encoding = "");

  std::string push(std::string_view bytes);
  std::string finish();

 private:
  std::string convert();

  std::shared_ptr<void> converter_;  // none for UTF-8
  size_t code_unit_bytes_ = 1;
  bool is_encoding_known_;
  bool is_at_start_ = true;  // of the decoded text
  std::string held_;
};

// With "\n" for every line ending.
std::string with_plain_newlines(std::string_view text);

// A whole file, through TextDecoder and with_plain_newlines().
std::string decode_text(std::string_view bytes);

// Throws, with the line, unless this is text in UTF-8.
void require_text(std::string_view text, std::string_view name);

}  // namespace tarn

#include "core/text_file.h"

#include <iconv.h>

#include <cstdint>
#include <utility>

#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr char kNeverInUtf8 = '\xFF';
constexpr size_t kMaxCharacterBytes = 4;

std::shared_ptr<void> open_converter(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw UsageError(fmt::format("this system does not know the encoding '{:.40}'", encoding),
                     "give one that `iconv -l` lists, such as windows-1252");
  }
  return {converter, iconv_close};
}

}  // namespace

TextDecoder::TextDecoder(const std::string& encoding)
    : converter_(encoding.empty() ? nullptr : open_converter(encoding)), is_encoding_known_(!encoding.empty()) {}

std::string TextDecoder::push(std::string_view bytes) {
  held_ += bytes;
  if (!is_encoding_known_) {
    if (held_ == "\xFF" || held_ == "\xFE" || (held_.size() < kUtf8Mark.size() && kUtf8Mark.starts_with(held_)))
      return "";
    is_encoding_known_ = true;
    if (held_.starts_with("\xFF\xFE") || held_.starts_with("\xFE\xFF")) {
      converter_ = open_converter("UTF-16");
      code_unit_bytes_ = 2;
    }
  }
  std::string text = converter_ ? convert() : std::exchange(held_, {});
  if (!text.empty() && std::exchange(is_at_start_, false) && text.starts_with(kUtf8Mark))
    text.erase(0, kUtf8Mark.size());
  return text;
}

std::string TextDecoder::finish() {
  // Some converters hold back a letter that an accent might follow.
  std::string text(kMaxCharacterBytes, '\0');
  char* out = text.data();
  size_t room = text.size();
  if (converter_) iconv(converter_.get(), nullptr, nullptr, &out, &room);
  text.resize(text.size() - room);
  return std::exchange(held_, {}).empty() ? text : text + kNeverInUtf8;
}

std::string TextDecoder::convert() {
  std::string text(kMaxCharacterBytes * (held_.size() + 1), '\0');
  char* in = held_.data();
  char* out = text.data();
  size_t unread = held_.size();
  size_t room = text.size();
  while (iconv(converter_.get(), &in, &unread, &out, &room) == static_cast<size_t>(-1) && errno == EILSEQ &&
         unread >= code_unit_bytes_ && room > 0) {
    *out++ = kNeverInUtf8;
    --room;
    in += code_unit_bytes_;
    unread -= code_unit_bytes_;
  }
  held_.erase(0, held_.size() - unread);
  text.resize(text.size() - room);
  return text;
}

std::string with_plain_newlines(std::string_view text) {
  return replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
}

std::string decode_text(std::string_view bytes) {
  TextDecoder decoder;
  const std::string text = decoder.push(bytes);
  return with_plain_newlines(text + decoder.finish());
}

void require_text(std::string_view text, std::string_view name) {
  const size_t good = std::min(valid_utf8_prefix(text), text.find('\0'));
  if (good == text.size()) return;
  throw Error(At(name), fmt::format("line {} is not text in UTF-8", std::ranges::count(text.substr(0, good), '\n') + 1),
              "save it as UTF-8, or convert it with iconv");
}

}  // namespace tarn

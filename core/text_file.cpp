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

std::shared_ptr<void> open_utf16() {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) throw Error("this system cannot read UTF-16", "give UTF-8");
  return {converter, iconv_close};
}

}  // namespace

std::string TextDecoder::push(std::string_view bytes) {
  held_ += bytes;
  if (is_at_start_) {
    if (held_ == "\xFF" || held_ == "\xFE" || (held_.size() < kUtf8Mark.size() && kUtf8Mark.starts_with(held_)))
      return "";
    is_at_start_ = false;
    if (held_.starts_with("\xFF\xFE") || held_.starts_with("\xFE\xFF")) converter_ = open_utf16();
    if (held_.starts_with(kUtf8Mark)) held_.erase(0, kUtf8Mark.size());
  }
  return converter_ ? convert() : std::exchange(held_, {});
}

std::string TextDecoder::finish() { return std::exchange(held_, {}).empty() ? "" : std::string{kNeverInUtf8}; }

std::string TextDecoder::convert() {
  std::string text(2 * held_.size(), '\0');
  char* in = held_.data();
  char* out = text.data();
  size_t unread = held_.size();
  size_t room = text.size();
  while (iconv(converter_.get(), &in, &unread, &out, &room) == static_cast<size_t>(-1) && errno == EILSEQ) {
    *out++ = kNeverInUtf8;  // for a lone surrogate
    --room;
    in += 2;
    unread -= 2;
  }
  held_.erase(0, held_.size() - unread);
  text.resize(text.size() - room);
  return text;
}

std::string decode_text(std::string_view bytes) {
  TextDecoder decoder;
  const std::string text = decoder.push(bytes);
  return replace_all(replace_all(text + decoder.finish(), "\r\n", "\n"), "\r", "\n");
}

void require_text(std::string_view text, std::string_view name) {
  const size_t good = std::min(valid_utf8_prefix(text), text.find('\0'));
  if (good == text.size()) return;
  throw Error(At(name), fmt::format("line {} is not text in UTF-8", std::ranges::count(text.substr(0, good), '\n') + 1),
              "save it as UTF-8, or convert it with iconv");
}

}  // namespace tarn

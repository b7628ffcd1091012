#include "models/text/jinja/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/utf8.h"
#include "models/text/jinja/budget.h"

namespace tarn::jinja {
namespace {

int32_t point(char32_t c) { return static_cast<int32_t>(code_of(c)); }

bool is_in_categories(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(point(c));
  return category >= first && category <= last;
}

// A letter such as "ß" has no capital of its own, and takes those of the letters that it folds to.
Text unfold(char32_t c) {
  std::array<int32_t, 4> parts{};
  const auto count = utf8proc_decompose_char(point(c), parts.data(), parts.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || is_upper(c)) return {code_of(c)};
  return {parts.begin(), parts.begin() + count};
}

bool is_cased(char32_t c) { return is_lower(c) || is_upper(c); }

void append_lower(Text& result, TextView text, size_t from) {
  for (size_t i = from; i < text.size(); ++i) {
    const char32_t c = text[i];
    const bool is_final_sigma =
        code_of(c) == U'Σ' && i > 0 && is_cased(text[i - 1]) && (i + 1 == text.size() || !is_cased(text[i + 1]));
    result += static_cast<char32_t>((is_final_sigma ? U'ς' : utf8proc_tolower(point(c))) | mark_of(c));
    if (code_of(c) == U'İ') result += U'\u0307' | mark_of(c);
  }
}

}  // namespace

Text from_utf8(std::string_view bytes, char32_t mark) {
  if (valid_utf8_prefix(bytes) < bytes.size()) return from_utf8(to_valid_utf8(bytes), mark);
  const size_t size = count_characters(bytes);
  check_characters(size);
  Text text;
  text.reserve(size);
  while (!bytes.empty()) text += take_code_point(bytes) | mark;
  return text;
}

std::string to_utf8(TextView text) {
  std::string bytes;
  bytes.reserve(text.size());
  for (const char32_t c : text) bytes += encode_utf8(code_of(c));
  return bytes;
}

std::string quote(TextView text) { return "'" + escape_controls(to_utf8(text.substr(0, 60))) + "'"; }

bool is_space(char32_t c) {
  return is_one_of(c, U"\t\n\v\f\r\x1C\x1D\x1E\x1F\x85") ||
         is_in_categories(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_letter(char32_t c) { return is_in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_decimal(char32_t c) { return utf8proc_category(point(c)) == UTF8PROC_CATEGORY_ND; }
bool is_lower(char32_t c) { return utf8proc_category(point(c)) == UTF8PROC_CATEGORY_LL; }
bool is_upper(char32_t c) { return utf8proc_category(point(c)) == UTF8PROC_CATEGORY_LU; }

bool is_word(char32_t c) {
  return is_letter(c) || code_of(c) == '_' || is_in_categories(c, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_printable(char32_t c) {
  return code_of(c) == ' ' || is_in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

void append(Text& text, TextView more) {
  check_characters(text.size() + more.size());
  spend_bytes(more.size() * sizeof(char32_t));
  text += more;
}

Text repeat(TextView text, int64_t times) {
  Text result;
  for (; times > 0 && !text.empty(); --times) append(result, text);
  return result;
}

size_t find(TextView text, TextView part, Side from) {
  for (size_t i = 0; i + part.size() <= text.size(); ++i) {
    const size_t at = from == kLeft ? i : text.size() - part.size() - i;
    const size_t same = std::ranges::mismatch(part, text.substr(at), IgnoreMarks::eq).in1 - part.begin();
    if (same == part.size()) return at;
    spend_reading(same);
  }
  return kNowhere;
}

TextView strip(TextView text, Side sides) {
  while ((sides & kLeft) && !text.empty() && is_space(text.front())) text.remove_prefix(1);
  while ((sides & kRight) && !text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<TextView> split_lines(TextView text, bool keep_ends) {
  std::vector<TextView> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029"), text.size());
    const size_t next = std::min(end + (text.substr(end).starts_with(U"\r\n") ? 2 : 1), text.size());
    lines.push_back(text.substr(0, keep_ends ? next : end));
    check_items(lines.size());
    text.remove_prefix(next);
  }
  return lines;
}

Text replace(TextView text, TextView from, TextView to, int64_t limit) {
  Text result;
  for (int64_t done = 0; done != limit; ++done) {
    const size_t at = from.empty() && done > 0 ? 1 : find(text, from);
    if (at > text.size()) break;
    append(result, text.substr(0, at));
    append(result, to);
    text.remove_prefix(at + from.size());
  }
  append(result, text);
  return result;
}

Text upper(TextView text) {
  Text result;
  for (const char32_t c : text) {
    for (const char32_t part : unfold(c)) result += static_cast<char32_t>(utf8proc_toupper(point(part)) | mark_of(c));
  }
  return result;
}

Text lower(TextView text) {
  Text result;
  append_lower(result, text, 0);
  return result;
}

Text capitalize(TextView text) {
  if (text.empty()) return {};
  Text result = unfold(text[0]);
  result[0] = utf8proc_totitle(point(result[0]));
  for (char32_t& c : result) c |= mark_of(text[0]);
  append_lower(result, text, 1);
  return result;
}

}  // namespace tarn::jinja

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Python's strings: sequences of code points. The top bit of each marks it as quoted, and so travels wherever the
// character is copied.
namespace tarn::jinja {

constexpr char32_t kMark = 0x8000'0000;

constexpr char32_t code_of(char32_t c) { return c & ~kMark; }
constexpr char32_t mark_of(char32_t c) { return c & kMark; }

struct IgnoreMarks : std::char_traits<char32_t> {
  static constexpr bool eq(char32_t a, char32_t b) { return code_of(a) == code_of(b); }
  static constexpr bool lt(char32_t a, char32_t b) { return code_of(a) < code_of(b); }
  static constexpr int compare(const char32_t* a, const char32_t* b, size_t size) {
    for (size_t i = 0; i < size; ++i) {
      if (!eq(a[i], b[i])) return lt(a[i], b[i]) ? -1 : 1;
    }
    return 0;
  }
  static constexpr const char32_t* find(const char32_t* text, size_t size, char32_t c) {
    for (size_t i = 0; i < size; ++i) {
      if (eq(text[i], c)) return text + i;
    }
    return nullptr;
  }
};

using Text = std::basic_string<char32_t, IgnoreMarks>;
using TextView = std::basic_string_view<char32_t, IgnoreMarks>;

constexpr size_t kNowhere = TextView::npos;
enum Side { kLeft = 1, kRight = 2, kBoth = kLeft | kRight };

Text from_utf8(std::string_view bytes, char32_t mark = 0);
std::string to_utf8(TextView text);
std::string quote(TextView text);  // short, on one line, for an error

inline bool is_one_of(char32_t c, TextView set) { return set.find(c) != kNowhere; }
inline bool is_digit(char32_t c) { return code_of(c) >= '0' && code_of(c) <= '9'; }
bool is_space(char32_t c);
bool is_letter(char32_t c);
bool is_decimal(char32_t c);  // in any script
bool is_word(char32_t c);
bool is_lower(char32_t c);
bool is_upper(char32_t c);
bool is_printable(char32_t c);

void append(Text& text, TextView more);  // within the budget
Text repeat(TextView text, int64_t times);
size_t find(TextView text, TextView part, Side from = kLeft);
TextView strip(TextView text, Side sides = kBoth);
std::vector<TextView> split_lines(TextView text, bool keep_ends = false);
Text replace(TextView text, TextView from, TextView to, int64_t limit = -1);

Text upper(TextView text);
Text lower(TextView text);
Text capitalize(TextView text);

}  // namespace tarn::jinja

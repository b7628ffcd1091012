#include "models/text/tokenizer/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/basics.h"
#include "core/utf8.h"

namespace tarn {
namespace {

// utf8proc would do all of this in one call, but its sorting is quadratic in a run of combining marks.
std::string normalize_part(std::string_view text) {
  constexpr unsigned char kFirstMarkLead = 0xCC;  // nothing below U+0300 changes
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < kFirstMarkLead; })) return std::string(text);

  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  std::vector<utf8proc_int32_t> points;
  while (!text.empty()) {
    const auto point = static_cast<utf8proc_int32_t>(take_code_point(text));
    std::array<utf8proc_int32_t, 8> parts{};  // the longest canonical decomposition has four
    const Index count = utf8proc_decompose_char(point, parts.data(), parts.size(), kOptions, nullptr);
    points.insert(points.end(), parts.begin(), parts.begin() + count);
  }

  const auto mark_class = [](utf8proc_int32_t point) { return utf8proc_get_property(point)->combining_class; };
  for (auto marks = points.begin(); (marks = std::find_if(marks, points.end(), mark_class)) != points.end();) {
    const auto end = std::find_if_not(marks, points.end(), mark_class);
    std::ranges::stable_sort(marks, end, {}, mark_class);
    marks = end;
  }

  points.push_back(0);  // room for the terminator: this composes, and then encodes in place
  const Index bytes = utf8proc_reencode(points.data(), std::ssize(points) - 1, kOptions);
  return {reinterpret_cast<const char*>(points.data()), static_cast<size_t>(bytes)};
}

}  // namespace

// Code points take four bytes each, so it goes part by part. No ASCII character combines with what is before it.
std::string to_nfc(std::string_view text) {
  constexpr size_t kPartBytes = 4096;
  std::string normal;
  normal.reserve(text.size());
  while (!text.empty()) {
    size_t size = std::min(kPartBytes, text.size());
    while (size < text.size() && static_cast<unsigned char>(text[size]) >= 0x80) ++size;
    normal += normalize_part(text.substr(0, size));
    text.remove_prefix(size);
  }
  return normal;
}

}  // namespace tarn

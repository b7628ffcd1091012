#include "app/commands/ab/report/html/markup.h"

#include <utf8proc.h>

#include <algorithm>

#include "app/commands/ab/report/html/style.h"
#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn::ab::html {
namespace {

std::string without_folders(const Arm& arm) {
  std::string label;
  for (const std::string_view word : split(arm.label, ' ')) {
    const size_t first = word.find('/');
    const size_t last = word.rfind('/');
    if (!label.empty()) label += ' ';
    label += first == last ? std::string(word) : fmt::format("{}…{}", word.substr(0, first), word.substr(last));
  }
  return label;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char32_t code_point : decode_utf8(escape_controls(text))) {
    const auto code = static_cast<utf8proc_int32_t>(code_point);
    if (contains(std::string_view("&<>\""), code)) {
      result += fmt::format("&#{};", code);
    } else if (utf8proc_category(code) == UTF8PROC_CATEGORY_CF) {
      result += code > 0xFFFF ? fmt::format("\\U{:08x}", code) : fmt::format("\\u{:04x}", code);
    } else {
      result += encode_utf8(code_point);
    }
  }
  return result;
}

std::string Series::badge() const { return fmt::format(R"(<b class="badge {}">{}</b>)", style, letter); }

std::string Series::name() const {
  return fmt::format(R"(<span class="name">{}<bdi>{}</bdi></span>)", badge(), escaped(short_label));
}

std::vector<Series> series_of(const Comparison& comparison) {
  std::vector<Series> series;
  for (const Arm& arm : comparison.arms) {
    const Index i = std::ssize(series);
    std::string letter;  // as a spreadsheet names its columns
    for (Index rest = i; rest >= 0; rest = rest / 26 - 1) letter.insert(0, 1, static_cast<char>('A' + rest % 26));
    const std::string label = without_folders(arm);
    const bool is_distinct = std::ranges::count(comparison.arms, label, without_folders) == 1;
    series.push_back(
        {&arm, letter, is_distinct ? label : arm.label, fmt::format("c{} d{}", i % kColours, i % kDashes)});
  }
  return series;
}

std::string section(std::string_view title, std::string_view introduction, std::string_view content) {
  if (content.empty()) return {};
  return fmt::format("<section><h2>{}</h2>\n{}{}</section>\n", title,
                     introduction.empty() ? "" : fmt::format("<p class=\"note\">{}</p>\n", introduction), content);
}

std::string columns(std::string_view figures) {
  return figures.empty() ? "" : fmt::format("<div class=\"columns\">\n{}</div>\n", figures);
}

std::string figure(std::string_view caption, std::string_view content) {
  return fmt::format("<figure><figcaption>{}</figcaption>\n{}</figure>\n", caption, content);
}

std::string legend(const std::vector<Series>& series) {
  std::string items;
  for (const Series& one : series) {
    items += fmt::format(R"(<li><svg class="swatch"><path class="line {}" d="M0 6H30"/></svg>{}</li>)", one.style,
                         one.name());
  }
  return fmt::format("<ul class=\"legend\">{}</ul>\n", items);
}

}  // namespace tarn::ab::html

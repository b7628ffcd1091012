#include "models/io/common/user_json.h"

#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "models/io/common/json_file.h"

namespace tarn {
namespace {

std::string place_in(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  std::string column = fmt::format("column {}", before.size() - (before.rfind('\n') + 1) + 1);
  if (!contains(text, '\n')) return column;
  return fmt::format("line {}, {}", std::ranges::count(before, '\n') + 1, column);
}

}  // namespace

OrderedJson parse_user_json(std::string_view text) {
  if (trim(text).empty()) throw Error("it is empty", "give some JSON");
  constexpr Index kMaxKeys = 1 << 16;  // to keep their order takes quadratic time
  if (const std::optional<JsonExcess> excess = find_excess(text, kMaxKeys))
    throw Error(fmt::format("the JSON {} at {}", excess->what, place_in(text, excess->at)), "simplify it");
  try {
    return OrderedJson::parse(text);
  } catch (const OrderedJson::parse_error& error) {
    if (error.byte > text.size()) throw Error("the JSON is truncated", "complete it");
    throw Error(fmt::format("not valid JSON in UTF-8 at {}", place_in(text, std::max<size_t>(error.byte, 1) - 1)),
                "correct it");
  } catch (const OrderedJson::out_of_range&) {
    throw Error("a number in the JSON is out of range", "correct it");
  }
}

std::string json_line(const OrderedJson& document) {
  // JSON leaves the C1 controls as they are, and escape_controls() spells them as JSON would.
  const std::string text =
      escape_controls(document.dump(-1, ' ', false, OrderedJson::error_handler_t::replace), "\x7F");
  // Some readers of lines end one at these two.
  return replace_all(replace_all(text, "\u2028", "\\u2028"), "\u2029", "\\u2029") + "\n";
}

}  // namespace tarn

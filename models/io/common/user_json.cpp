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

// The first of these characters that is in no string and in no brackets, or else the end.
size_t find_outermost(std::string_view text, std::string_view wanted) {
  Index depth = 0;
  return find_outside_strings(text, [&](char c) {
    if (depth == 0 && contains(wanted, c)) return true;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
    return false;
  });
}

OrderedJson scalar_or_empty(std::string_view text) {
  const bool is_scalar = !text.starts_with('[') && !text.starts_with('{') && OrderedJson::accept(text);
  return is_scalar ? OrderedJson::parse(text) : OrderedJson::object();
}

// Gives each key of an object with the text of its value. The text need not be valid JSON.
void for_each_member(std::string_view text, const auto& visit) {
  for (text = trim(text); text.starts_with('{') || text.starts_with(',');) {
    text.remove_prefix(1);
    const std::string_view pair = text.substr(0, find_outermost(text, ",}"));
    text.remove_prefix(pair.size());
    const size_t colon = find_outermost(pair, ":");
    const OrderedJson key = scalar_or_empty(trim(pair.substr(0, colon)));
    if (colon < pair.size() && key.is_string()) visit(key.get<std::string>(), trim(pair.substr(colon + 1)));
  }
}

}  // namespace

OrderedJson parse_user_json(std::string_view text) {
  if (trim(text).empty()) throw Error("it is empty", "give some JSON");
  constexpr Index kMaxKeys = 1 << 16;  // a request or a schema with more is a mistake
  if (const std::optional<JsonExcess> excess = find_excess(text, kMaxKeys))
    throw Error(fmt::format("the JSON {} at {}", excess->what, place_in(text, excess->at)), "simplify it");
  try {
    return OrderedJson::parse(text);
  } catch (const OrderedJson::parse_error& error) {
    if (error.byte > text.size()) throw Error("the JSON is truncated", "complete it");
    const std::string place = place_in(text, std::max<size_t>(error.byte, 1) - 1);
    if (std::string_view(error.what()).find("invalid string: surrogate") != std::string_view::npos) {
      throw Error(fmt::format("the JSON has half a character (a lone surrogate) at {}", place),
                  "remove it, and cut strings only between characters");
    }
    throw Error(fmt::format("not valid JSON in UTF-8 at {}", place), "correct it");
  } catch (const OrderedJson::out_of_range&) {
    throw Error("a number in the JSON is out of range", "correct it");
  }
}

OrderedJson salvage_members(std::string_view text, std::initializer_list<std::string_view> keys) {
  OrderedJson found = OrderedJson::object();
  for_each_member(text, [&](const std::string& key, std::string_view value) {
    if (contains(keys, key)) found[key] = scalar_or_empty(value);
  });
  return found;
}

void keep_spelling_of_floats(std::string_view text, OrderedJson& object) {
  for_each_member(text, [&](const std::string& key, std::string_view value) {
    if (member(object, key).is_number_float()) object[key] = std::string(value);
  });
}

std::string json_line(const OrderedJson& document) {
  // JSON leaves the C1 controls as they are, and escape_controls() spells them as JSON would.
  const std::string text =
      escape_controls(document.dump(-1, ' ', false, OrderedJson::error_handler_t::replace), "\x7F");
  // Some readers of lines end one at these two.
  return replace_all(replace_all(text, "\u2028", "\\u2028"), "\u2029", "\\u2029") + "\n";
}

}  // namespace tarn

#include "models/text/jinja/print.h"

#include <algorithm>
#include <cmath>

#include "models/text/jinja/operators.h"

namespace tarn::jinja {
namespace {

// `escape` spells a code point, or returns nothing if the code point stands for itself.
void append_escaped(Text& out, TextView text, const std::function<std::string(uint32_t)>& escape) {
  for (const char32_t& c : text) {
    const std::string spelling = escape(code_of(c));
    append(out, spelling.empty() ? TextView(&c, 1) : TextView(from_utf8(spelling, mark_of(c))));
  }
}

std::string escape_for_python(uint32_t c, char32_t delimiter) {
  if (c == delimiter || c == '\\') return {'\\', static_cast<char>(c)};
  if (is_printable(c)) return "";
  if (const size_t at = TextView(U"\t\n\r").find(c); at != kNowhere) return {'\\', "tnr"[at]};
  if (c < 0x100) return fmt::format("\\x{:02x}", c);
  return c < 0x10000 ? fmt::format("\\u{:04x}", c) : fmt::format("\\U{:08x}", c);
}

std::string escape_for_json(uint32_t c, bool ensure_ascii) {
  if (const size_t at = TextView(U"\"\\\b\f\n\r\t").find(c); at != kNowhere) return {'\\', "\"\\bfnrt"[at]};
  if (c >= 0x20 && (c < 0x7F || !ensure_ascii)) return "";
  if (c < 0x10000) return fmt::format("\\u{:04x}", c);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((c - 0x10000) >> 10), 0xDC00 + (c & 0x3FF));
}

std::string spell_float(double number) {
  const std::string digits = std::isnan(number) ? "nan" : fmt::format("{}", number);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

void write_repr(Text& out, const Value& value) {
  const Descent descent;
  if (value.is<String>()) {
    const TextView text = value.text();
    const char32_t delimiter = is_one_of('\'', text) && !is_one_of('"', text) ? '"' : '\'';
    if (value.get<String>()->is_markup) out += U"Markup(";
    out += delimiter;
    append_escaped(out, text, [&](uint32_t c) { return escape_for_python(c, delimiter); });
    out += delimiter;
    if (value.get<String>()->is_markup) out += U")";
  } else if (const bool is_list = value.is(Sequence::kList); is_list || value.is(Sequence::kTuple)) {
    out += is_list ? U"[" : U"(";
    for (const char32_t* comma = U""; const Value& item : value.get<Sequence>()->items) {
      append(out, std::exchange(comma, U", "));
      write_repr(out, item);
    }
    out += is_list ? U"]" : value.size() == 1 ? U",)" : U")";
  } else if (value.is<Entries>()) {
    out += U"{";
    for (const char32_t* comma = U""; const auto& [key, item] : value.entries()) {
      append(out, std::exchange(comma, U", "));
      write_repr(out, key);
      out += U": ";
      write_repr(out, item);
    }
    out += U"}";
  } else if (const auto* space = value.get<Namespace*>()) {
    out += U"<Namespace ";
    write_repr(out, (*space)->entries);
    out += U">";
  } else if (value.is<bool>()) {
    out += value.is_true() ? U"True" : U"False";
  } else if (value.is_number()) {
    out += from_utf8(value.is<double>() ? spell_float(value.number()) : std::to_string(value.integer()));
  } else if (value.is<None>() || value.is<Undefined>()) {
    out += value.is<None>() ? U"None" : U"Undefined";
  } else {
    throw Error(fmt::format("printing {} is not supported", value.describe()));
  }
}

Text json_scalar(const Value& value) {
  if (value.is<None>()) return U"null";
  if (value.is<bool>()) return value.is_true() ? U"true" : U"false";
  if (!value.is_number()) value.refuse("something that JSON can hold");
  if (std::isinf(value.number())) return value.number() > 0 ? U"Infinity" : U"-Infinity";
  return std::isnan(value.number()) ? U"NaN" : repr(value);
}

void write_json(Text& out, const Value& value, const JsonStyle& style, int level) {
  const Descent descent;
  const auto new_line = [&](int indents) {
    if (style.indent) append(out, U"\n" + repeat(*style.indent, indents));
  };
  const auto write_all = [&](TextView brackets, const auto& parts, const auto& write_one) {
    out += brackets[0];
    for (const auto& part : parts) {
      if (&part != parts.data()) append(out, style.comma);
      new_line(level + 1);
      write_one(part);
    }
    if (!parts.empty()) new_line(level);
    out += brackets[1];
  };
  if (value.is<String>()) {
    out += '"';
    append_escaped(out, value.text(), [&](uint32_t c) { return escape_for_json(c, style.ensure_ascii); });
    out += '"';
  } else if (value.is(Sequence::kList) || value.is(Sequence::kTuple)) {
    write_all(U"[]", value.get<Sequence>()->items, [&](const Value& item) { write_json(out, item, style, level + 1); });
  } else if (value.is<Entries>()) {
    Entries entries = value.entries();
    if (style.sort_keys) std::ranges::stable_sort(entries, less, &Entries::value_type::first);
    write_all(U"{}", entries, [&](const auto& entry) {
      const auto& [key, item] = entry;
      write_json(out, key.template is<String>() ? key : json_scalar(key), style, level);
      append(out, style.colon);
      write_json(out, item, style, level + 1);
    });
  } else {
    append(out, json_scalar(value));
  }
}

}  // namespace

Value str(const Value& value) { return value.is<String>() ? value : value.is<Undefined>() ? Text() : repr(value); }

Text repr(const Value& value) {
  Text out;
  write_repr(out, value);
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  write_json(out, value, style, 0);
  return out;
}

Value to_markup(const Value& value) {
  String string = *str(value).get<String>();
  string.is_markup = true;
  return string;
}

Value escape_html(const Value& value) {
  if (value.is<String>() && value.get<String>()->is_markup) return value;
  Text out;
  append_escaped(out, str(value).text(), [](uint32_t c) -> std::string {
    if (c == '"' || c == '\'') return fmt::format("&#{};", c);
    return c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : "";
  });
  return to_markup(out);
}

}  // namespace tarn::jinja

#include <algorithm>
#include <cmath>

#include "models/text/jinja/numbers.h"
#include "models/text/jinja/print.h"

namespace tarn::jinja {
namespace {

// How to lay out one value. A zero is a choice that the pattern left open.
struct Field {
  char32_t fill = ' ';
  char32_t align = 0;
  char32_t sign = 0;
  char32_t grouping = 0;
  char32_t type = 0;
  int64_t width = 0;
  std::optional<int64_t> precision;
};

// Removes and returns the first character if it is one of `choices`.
char32_t take(TextView& text, TextView choices) {
  if (text.empty() || !is_one_of(text[0], choices)) return 0;
  return std::exchange(text, text.substr(1))[0];
}

int64_t take_number(TextView& text) {
  int64_t number = 0;
  while (const char32_t digit = take(text, U"0123456789")) {
    number = number * 10 + (code_of(digit) - '0');
    check_characters(number);
  }
  return number;
}

TextView take_until(TextView& text, char32_t closer) {
  const size_t end = text.find(closer);
  if (end == kNowhere) throw Error(fmt::format("a format lacks a closing {}", quote({&closer, 1})));
  return std::exchange(text, text.substr(end + 1)).substr(0, end);
}

Text pad(const Text& sign, const Text& body, const Field& field, char32_t usual_align) {
  const size_t gap = std::max<int64_t>(field.width - std::ssize(sign) - std::ssize(body), 0);
  const char32_t align = field.align ? code_of(field.align) : usual_align;
  if (align == '=') return sign + Text(gap, field.fill) + body;
  const size_t before = align == '<' ? 0 : align == '^' ? gap / 2 : gap;
  return Text(before, field.fill) + sign + body + Text(gap - before, field.fill);
}

Text format_text(TextView text, const Field& field) {
  return pad({}, Text(text.substr(0, field.precision.value_or(text.size()))), field, '<');
}

std::string unsigned_digits(const Value& value, const Field& field) {
  const char type = static_cast<char>(code_of(field.type));
  if (field.precision > 100) throw Error("a precision over 100 is not supported");
  if (type == 0 && !field.precision) return to_utf8(repr(value)).substr(std::signbit(value.number()));
  if (is_one_of(field.type, U"dxXob")) {
    const auto bits = static_cast<uint64_t>(value.integer());
    const std::string digits =
        fmt::format(fmt::runtime(std::string("{:") + type + "}"), value.integer() < 0 ? -bits : bits);
    return std::string(std::max<int64_t>(field.precision.value_or(0) - std::ssize(digits), 0), '0') + digits;
  }
  const int64_t precision = field.precision.value_or(6);
  if (!is_one_of(field.type, U"eEfFgG%")) throw Error("this format of a number is not supported");
  if (type == '%') return fmt::format("{:.{}f}%", std::abs(value.number()) * 100, precision);
  return fmt::format(fmt::runtime(std::string("{:.{}") + type + "}"), std::abs(value.number()), precision);
}

Text format_number(const Value& value, const Field& field) {
  Text digits = from_utf8(unsigned_digits(value, field));
  if (field.grouping) {
    const auto whole = std::ranges::find_if_not(digits, is_digit) - digits.begin();
    for (auto at = whole - 3; at > 0; at -= 3) digits.insert(at, 1, field.grouping);
  }
  const Text sign = std::signbit(value.number()) ? U"-" : is_one_of(field.sign, U"+ ") ? Text{field.sign} : U"";
  return pad(sign, digits, field, '>');
}

Field take_percent_field(TextView& pattern) {
  Field field;
  field.align = '>';
  char32_t zero = 0;
  while (const char32_t flag = take(pattern, U"-+ 0")) {
    if (code_of(flag) == '-') field.align = '<';
    if (code_of(flag) == '0') zero = flag;
    if (is_one_of(flag, U"+ ") && code_of(field.sign) != '+') field.sign = flag;
  }
  field.width = take_number(pattern);
  if (take(pattern, U".")) field.precision = take_number(pattern);
  field.type = code_of(take(pattern, U"srdixXoeEfFgG"));
  if (!field.type)
    throw Error(fmt::format("the conversion {} of a format is not supported", quote(pattern.substr(0, 1))));
  if (field.type == 'i') field.type = 'd';
  if (zero && field.align == '>' && !is_one_of(field.type, U"sr")) {
    field.fill = zero;
    field.align = '=';
  }
  return field;
}

Text format_brace_field(const Value& value, TextView spec) {
  if (spec.empty()) return Text(str(value).text());
  Field field;
  const bool has_fill = spec.size() > 1 && is_one_of(spec[1], U"<>^=");
  if (has_fill) field.fill = take(spec, spec);
  field.align = take(spec, U"<>^=");
  field.sign = take(spec, U"+- ");
  if (const char32_t zero = take(spec, U"0"); zero && !has_fill) {
    field.fill = zero;
    if (!field.align && value.is_number()) field.align = '=';
  }
  field.width = take_number(spec);
  field.grouping = take(spec, U",_");
  if (take(spec, U".")) field.precision = take_number(spec);
  field.type = take(spec, value.is<String>() ? U"s" : U"dxXobeEfFgG%");
  if (!spec.empty()) throw Error(fmt::format("the format {} is not supported for {}", quote(spec), value.describe()));
  if (value.is<String>()) return format_text(value.text(), field);
  return format_number(value.is<bool>() ? value.integer() : value, field);
}

}  // namespace

Text format_percent(TextView pattern, const Value& values) {
  Arguments arguments{values.is(Sequence::kTuple) ? values.items() : Items{values}, {}};
  Text out;
  for (size_t at = 0; (at = pattern.find('%')) != kNowhere;) {
    append(out, pattern.substr(0, at));
    pattern.remove_prefix(at + 1);
    if (const char32_t percent = take(pattern, U"%")) {
      out += percent;
      continue;
    }
    const std::optional<Value> key = take(pattern, U"(") ? std::optional(take_until(pattern, ')')) : std::nullopt;
    if (key && !values.find(*key)) throw Error(fmt::format("a format has no value for {}", quote(key->text())));
    const Value value = key ? *values.find(*key) : arguments.take(U"%");
    const Field field = take_percent_field(pattern);
    if (is_one_of(field.type, U"sr")) {
      append(out, format_text((field.type == 's' ? str(value) : repr(value)).text(), field));
    } else {
      append(out, format_number(field.type == 'd' && value.is<double>() ? to_integer(value.number()) : value, field));
    }
  }
  // Python forgives an unused value if it could have been looked into by key.
  if (!values.is_iterable() || values.is<String>() || values.is(Sequence::kTuple)) arguments.expect_no_more();
  return out.append(pattern);
}

Text format_braces(TextView pattern, const Arguments& arguments) {
  Text out;
  for (size_t at = 0, next = 0; (at = pattern.find_first_of(U"{}")) != kNowhere;) {
    append(out, pattern.substr(0, at));
    const Text brace{pattern[at]};
    pattern.remove_prefix(at + 1);
    if (take(pattern, brace)) {
      out += brace;
      continue;
    }
    if (brace == U"}") throw Error("a format has a single '}'");
    TextView spec = take_until(pattern, '}');
    TextView name = spec.substr(0, spec.find_first_of(U"!:"));
    spec.remove_prefix(name.size());
    const Value* found = look_up(arguments.keywords, name);
    if (std::ranges::all_of(name, is_digit)) {
      const size_t index = name.empty() ? next++ : take_number(name);
      found = index < arguments.positional.size() ? &arguments.positional[index] : nullptr;
    }
    if (!found) throw Error(fmt::format("a format has no value for the field {}", quote(name)));
    Value value = *found;
    if (take(spec, U"!")) value = code_of(take(spec, U"rs")) == 'r' ? repr(value) : str(value);
    take(spec, U":");
    append(out, format_brace_field(value, spec));
  }
  return out.append(pattern);
}

}  // namespace tarn::jinja

#include "models/text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "models/text/jinja/builtins.h"
#include "models/text/jinja/print.h"

namespace tarn::jinja {
namespace {

[[noreturn]] void refuse(TextView symbol, const Value& a, const Value& b) {
  throw Error(fmt::format("{} does not apply to {} and {}", quote(symbol), a.describe(), b.describe()));
}

bool is_list_or_tuple(const Value& value) { return value.is(Sequence::kList) || value.is(Sequence::kTuple); }
bool are_alike_sequences(const Value& a, const Value& b) {
  return is_list_or_tuple(a) && b.is(a.get<Sequence>()->kind);
}

Value integer_arithmetic(TextView symbol, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflows = false;
  if (symbol == U"+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (symbol == U"-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (symbol == U"*") {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (symbol == U"**") {
    // Past 64, a power has either overflowed or depends only on whether the exponent is even.
    for (b = std::min(b, 64 + b % 2); b > 0; --b) overflows |= __builtin_mul_overflow(result, a, &result);
  } else if (b == -1) {
    return symbol == U"%" ? 0 : negate(a);
  } else {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = symbol == U"%" ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
  }
  if (overflows) throw Error(fmt::format("the result of {} does not fit in 64 bits", quote(symbol)));
  return result;
}

double float_arithmetic(TextView symbol, double a, double b) {
  if (symbol == U"+") return a + b;
  if (symbol == U"-") return a - b;
  if (symbol == U"*") return a * b;
  if (symbol == U"/") return a / b;
  if (symbol == U"**") {
    if (!std::isfinite(std::pow(a, b))) throw Error("the result of '**' is not a finite number");
    return std::pow(a, b);
  }
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return symbol == U"%" ? std::copysign(rest, b) : std::copysign(std::round((a - rest) / b), a / b);
}

String concatenate(String a, const String& b) {
  if (!a.can_grow || a.size != a.buffer->size()) a = *Value(a.view()).get<String>();
  append(*a.buffer, b.view());
  return {.buffer = a.buffer, .size = a.buffer->size(), .can_grow = true};
}

Value add_strings(const Value& a, const Value& b) {
  if (!a.get<String>()->is_markup && !b.get<String>()->is_markup) {
    return concatenate(*a.get<String>(), *b.get<String>());
  }
  return to_markup(arithmetic(U"~", escape_html(a), escape_html(b)));
}

Value multiply(const Value& sequence, int64_t times) {
  if (sequence.is<String>()) return repeat(sequence.text(), times);
  const auto& [once, kind, consumed] = *sequence.get<Sequence>();
  Items items;
  for (; times > 0 && !once.empty(); --times) {
    check_items(items.size() + once.size());
    items.insert(items.end(), once.begin(), once.end());
  }
  return {std::move(items), kind};
}

bool is_in(const Value& part, const Value& whole) {
  if (whole.is<String>()) return find(whole.text(), part.text()) != kNowhere;
  if (whole.is<Entries>()) return whole.find(part) != nullptr;
  return std::ranges::any_of(whole.items(), [&](const Value& item) { return equal(item, part); });
}

const Value* entry_of(const Value& subject, const Value& key) {
  if (subject.is<Undefined>()) throw Error(fmt::format("{} has no {}", subject.describe(), quote(str(key).text())));
  if (key.is(Sequence::kList) || key.is<Entries>()) return nullptr;
  if (const auto* space = subject.get<Namespace*>()) return look_up((*space)->entries, key);
  return subject.is<Entries>() ? subject.find(key) : nullptr;
}

}  // namespace

Value arithmetic(TextView symbol, const Value& a, const Value& b) {
  if (symbol == U"~") return concatenate(*str(a).get<String>(), *str(b).get<String>());
  if (a.is_number() && b.is_number()) {
    if (is_one_of(symbol[0], U"/%") && b.number() == 0) throw Error("division by zero");
    const bool is_fraction = symbol == U"/" || (symbol == U"**" && b.number() < 0);
    if (a.is_integer() && b.is_integer() && !is_fraction) return integer_arithmetic(symbol, a.integer(), b.integer());
    return float_arithmetic(symbol, a.number(), b.number());
  }
  if (symbol == U"+" && a.is<String>() && b.is<String>()) return add_strings(a, b);
  if (symbol == U"+" && are_alike_sequences(a, b)) {
    Items items = a.items();
    for (Value& item : b.items()) items.push_back(std::move(item));
    return {std::move(items), a.get<Sequence>()->kind};
  }
  if (symbol == U"*" && b.is_integer() && (a.is<String>() || is_list_or_tuple(a))) return multiply(a, b.integer());
  if (symbol == U"*" && a.is_integer() && (b.is<String>() || is_list_or_tuple(b))) return multiply(b, a.integer());
  if (symbol == U"%" && a.is<String>()) return format_percent(a.text(), b);
  refuse(symbol, a, b);
}

Value negate(const Value& value) {
  return value.is_integer() ? integer_arithmetic(U"-", 0, value.integer()) : Value(-value.number());
}

bool compare(TextView symbol, const Value& a, const Value& b) {
  if (symbol == U"==") return equal(a, b);
  if (symbol == U"!=") return !equal(a, b);
  if (symbol == U"in") return is_in(a, b);
  if (symbol == U"not in") return !is_in(a, b);
  return (symbol[0] == '<' ? less(a, b) : less(b, a)) || (symbol.ends_with('=') && equal(a, b));
}

bool less(const Value& a, const Value& b) {
  const Descent descent;
  if (a.is_integer() && b.is_integer()) return a.integer() < b.integer();
  if (a.is_number() && b.is_number()) return a.number() < b.number();
  if (a.is<String>() && b.is<String>()) return a.text() < b.text();
  if (!are_alike_sequences(a, b)) refuse(U"<", a, b);
  const Items &left = a.get<Sequence>()->items, &right = b.get<Sequence>()->items;
  const auto [x, y] = std::ranges::mismatch(left, right, equal);
  return y != right.end() && (x == left.end() || less(*x, *y));
}

Value attribute(const Value& subject, const Value& name) {
  if (std::optional<Value> method = find_method(subject, name)) return *method;
  if (const Value* entry = entry_of(subject, name)) return *entry;
  if (const auto* object = subject.get<Object>(); object && object->attribute)
    return object->attribute(Text(name.text()));
  return Undefined{*name.get<String>()};
}

Value subscript(const Value& subject, const Value& key) {
  if (const Value* entry = entry_of(subject, key)) return *entry;
  if (key.is<String>()) return attribute(subject, key);
  if (!subject.is_indexed() || !key.is_integer()) return {};
  const int64_t size = std::ssize(subject);
  const int64_t at = key.integer() + (key.integer() < 0 ? size : 0);
  if (at < 0 || at >= size) return {};
  return subject.is<String>() ? subject.get<String>()->view().substr(at, 1) : subject.get<Sequence>()->items[at];
}

Value slice(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  if (!subject.is_indexed()) subject.refuse("something to slice");
  const int64_t size = std::ssize(subject);
  const int64_t stride = step.is<None>() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) throw Error("the step of a slice is zero");
  const int64_t low = stride > 0 ? 0 : -1, high = low + size;
  const auto place = [&](const Value& index, int64_t fallback) {
    return index.is<None>() ? fallback : std::clamp(index.integer() + (index.integer() < 0 ? size : 0), low, high);
  };
  const int64_t first = place(start, stride > 0 ? low : high), end = place(stop, stride > 0 ? high : low);
  const auto gather = [&](auto part, const auto& whole) {
    for (int64_t i = first; stride > 0 ? i < end : i > end; i += stride) part.push_back(whole[i]);
    return part;
  };
  if (const auto* string = subject.get<String>()) return gather(Text(), string->view());
  return {gather(Items(), subject.get<Sequence>()->items), subject.get<Sequence>()->kind};
}

Value call(const Value& callee, Arguments arguments) {
  const auto* object = callee.get<Object>();
  if (!object || !object->call) callee.refuse("a function");
  Value result = object->call(arguments);
  arguments.expect_no_more();
  return result;
}

}  // namespace tarn::jinja

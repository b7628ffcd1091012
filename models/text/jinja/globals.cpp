#include <algorithm>
#include <array>

#include "core/utf8.h"
#include "models/text/jinja/builtins.h"
#include "models/text/jinja/print.h"
#include "models/text/jinja/template.h"

namespace tarn::jinja {
namespace {

constexpr size_t kMaxRange = 100'000;  // the limit of Jinja's sandbox

Value range(Arguments& arguments) {
  int64_t start = 0, stop = arguments.take(U"stop").integer();
  if (const std::optional<Value> second = arguments.take_optional(U"")) start = std::exchange(stop, second->integer());
  const int64_t step = arguments.take(U"", 1).integer();
  if (step == 0) throw Error("the step of a range is zero");
  Items items;
  for (int64_t i = start; step > 0 ? i < stop : i > stop;) {
    if (items.size() == kMaxRange) throw Error(fmt::format("a range has more than {} items", kMaxRange));
    items.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return {std::move(items), Sequence::kRange};
}

Entries dict(Arguments& arguments) {
  const Value source = arguments.take(U"", Entries());
  if (source.is<Undefined>()) source.refuse("a dict");
  Entries entries = source.is<Entries>() ? source.entries() : Entries();
  for (const Value& item : source.is<Entries>() ? Items() : source.items()) {
    const Items pair = item.items();
    if (pair.size() != 2) item.refuse("a pair");
    store(entries, pair[0], pair[1]);
  }
  for (const auto& [key, value] : std::exchange(arguments.keywords, {})) store(entries, key, value);
  return entries;
}

Value raise_exception(Arguments& arguments) {
  throw Raised(escape_controls(to_utf8(str(arguments.take(U"message")).text())));
}

// One directive at a time, so that each part keeps its mark. Like Python's naive datetime, `now` has no time zone.
Text format_time(TextView pattern, const std::tm& now) {
  Text out;
  for (size_t at = 0; (at = pattern.find('%')) != kNowhere;) {
    append(out, pattern.substr(0, at));
    const TextView directive = pattern.substr(at, pattern.find_first_not_of(U"-_0^#EO", at + 1) - at + 1);
    if (directive.size() < 2 || is_one_of(directive.back(), U"123456789")) throw Error("a date's format is malformed");
    std::array<char, 128> buffer{};
    const bool is_zone = is_one_of(directive.back(), U"zZ");
    const size_t size = is_zone ? 0 : std::strftime(buffer.data(), buffer.size(), to_utf8(directive).c_str(), &now);
    const char32_t mark = mark_of(std::ranges::max(directive));
    append(out, from_utf8(directive == U"%f" ? "000000" : std::string_view(buffer.data(), size), mark));
    pattern.remove_prefix(at + directive.size());
  }
  return out.append(pattern);
}

}  // namespace

Entries make_globals(const std::tm& now, std::deque<Namespace>& namespaces) {
  const auto make_namespace = [&namespaces](Arguments& arguments) {
    Namespace& space = namespaces.emplace_back(Namespace{dict(arguments)});
    spend_bytes((space.entries.size() + 1) * 2 * sizeof(Value));
    return &space;
  };
  const auto strftime_now = [now](Arguments& arguments) { return format_time(arguments.take(U"format").text(), now); };
  return {{U"range", Object{range}},
          {U"dict", Object{dict}},
          {U"namespace", Object{make_namespace}},
          {U"raise_exception", Object{raise_exception}},
          {U"strftime_now", Object{strftime_now}}};
}

}  // namespace tarn::jinja

#include <algorithm>

#include "models/text/jinja/builtins.h"
#include "models/text/jinja/print.h"

namespace tarn::jinja {
namespace {

template <Text (*convert)(TextView)>
Value converted(const Value& self, Arguments&) {
  return convert(self.text());
}

template <bool (*has_property)(char32_t)>
Value is_all(const Value& self, Arguments&) {
  return self.is_true() && std::ranges::all_of(self.text(), has_property);
}

template <bool (*is_wanted)(char32_t), bool (*is_unwanted)(char32_t)>
Value is_in_case(const Value& self, Arguments&) {
  return std::ranges::any_of(self.text(), is_wanted) && std::ranges::none_of(self.text(), is_unwanted);
}

bool is_alphanumeric(char32_t c) { return is_word(c) && code_of(c) != '_'; }

Text title(TextView text) {
  Text out;
  while (!text.empty()) {
    const size_t letters =
        std::ranges::find_if(text, [](char32_t c) { return !is_lower(c) && !is_upper(c); }) - text.begin();
    const TextView word = text.substr(0, letters + 1);
    out += capitalize(word);
    text.remove_prefix(word.size());
  }
  return out;
}

template <Side sides>
Value stripped(const Value& self, Arguments& arguments) {
  const Value characters = arguments.take(U"chars", None{});
  TextView text = self.text();
  if (characters.is<None>()) return strip(text, sides);
  if (!characters.is<String>()) characters.refuse("a string");
  while ((sides & kLeft) && !text.empty() && is_one_of(text.front(), characters.text())) text.remove_prefix(1);
  while ((sides & kRight) && !text.empty() && is_one_of(text.back(), characters.text())) text.remove_suffix(1);
  return text;
}

size_t find_space(TextView text, Side from) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (const size_t at = from == kLeft ? i : text.size() - 1 - i; is_space(text[at])) return at;
  }
  return kNowhere;
}

TextView separator_in(const Value& value) {
  if (value.text().empty()) throw Error("the separator is empty");
  return value.text();
}

template <Side from>
Value split(const Value& self, Arguments& arguments) {
  const Value separator = arguments.take(U"sep", None{});
  const int64_t limit = arguments.take(U"maxsplit", -1).integer();
  const bool at_spaces = separator.is<None>();
  const TextView gap = at_spaces ? U" " : separator_in(separator);
  TextView rest = self.text();
  Items parts;
  while (true) {
    if (at_spaces) rest = strip(rest, from);
    const size_t at = at_spaces ? find_space(rest, from) : find(rest, gap, from);
    if (at == kNowhere || std::ssize(parts) == limit) break;
    const TextView before = rest.substr(0, at), after = rest.substr(at + gap.size());
    parts.emplace_back(from == kLeft ? before : after);
    check_items(parts.size());
    rest = from == kLeft ? after : before;
  }
  if (!at_spaces || !rest.empty()) parts.emplace_back(rest);
  if (from == kRight) std::ranges::reverse(parts);
  return parts;
}

template <Side from>
Value partition(const Value& self, Arguments& arguments) {
  const Value separator = arguments.take(U"sep");
  const TextView text = self.text();
  const size_t found = find(text, separator_in(separator), from);
  const size_t at = found != kNowhere ? found : from == kLeft ? text.size() : 0;
  const size_t size = found != kNowhere ? separator.size() : 0;
  return {Items{text.substr(0, at), text.substr(at, size), text.substr(at + size)}, Sequence::kTuple};
}

Value lines(const Value& self, Arguments& arguments) {
  const std::vector<TextView> parts = split_lines(self.text(), arguments.take(U"keepends", false).is_true());
  return Items(parts.begin(), parts.end());
}

// The part of a string between the optional arguments `start` and `end`; nothing if they cross.
std::optional<TextView> take_window(const Value& self, Arguments& arguments) {
  const auto place = [&](const Value& index, int64_t fallback) {
    if (index.is<None>()) return fallback;
    return index.integer() < 0 ? std::max<int64_t>(index.integer() + std::ssize(self), 0) : index.integer();
  };
  const int64_t start = place(arguments.take(U"start", None{}), 0);
  const int64_t end = std::min<int64_t>(place(arguments.take(U"end", None{}), INT64_MAX), std::ssize(self));
  return start <= end ? std::optional(self.text().substr(start, end - start)) : std::nullopt;
}

template <Side side>
Value has_affix(const Value& self, Arguments& arguments) {
  const Value choices = arguments.take(U"affix");
  const std::optional<TextView> window = take_window(self, arguments);
  return std::ranges::any_of(choices.is(Sequence::kTuple) ? choices.items() : Items{choices}, [&](const Value& choice) {
    const TextView affix = choice.text();
    return window && (side == kLeft ? window->starts_with(affix) : window->ends_with(affix));
  });
}

template <Side side>
Value without_affix(const Value& self, Arguments& arguments) {
  const Value affix = arguments.take(U"affix");
  const TextView text = self.text();
  if (side == kLeft) return text.starts_with(affix.text()) ? text.substr(affix.size()) : self;
  return text.ends_with(affix.text()) ? text.substr(0, text.size() - affix.size()) : self;
}

template <Side from, bool must_find>
Value position(const Value& self, Arguments& arguments) {
  const Value part = arguments.take(U"sub");
  const TextView wanted = part.text();
  const std::optional<TextView> window = take_window(self, arguments);
  const size_t at = window ? find(*window, wanted, from) : kNowhere;
  if (at == kNowhere && must_find) throw Error(fmt::format("{} is not in the string", quote(wanted)));
  return at == kNowhere ? Value(-1) : Value(window->data() - self.text().data() + at);
}

Value count_parts(const Value& self, Arguments& arguments) {
  const Value part = arguments.take(U"sub");
  const TextView wanted = part.text();
  const std::optional<TextView> window = take_window(self, arguments);
  if (!window) return 0;
  return wanted.empty() ? window->size() + 1 : (window->size() - replace(*window, wanted, U"").size()) / wanted.size();
}

Value replaced(const Value& self, Arguments& arguments) {
  const Value from = arguments.take(U"old"), to = arguments.take(U"new");
  return replace(self.text(), from.text(), to.text(), arguments.take(U"count", -1).integer());
}

Value join(const Value& self, Arguments& arguments) {
  Text out;
  for (bool is_first = true; const Value& item : arguments.take(U"iterable").items()) {
    if (!std::exchange(is_first, false)) append(out, self.text());
    append(out, item.text());
  }
  return out;
}

int64_t take_gap(const Value& self, Arguments& arguments) {
  return std::max<int64_t>(arguments.take(U"width").integer(), std::ssize(self)) - std::ssize(self);
}

template <Side padded>
Value justify(const Value& self, Arguments& arguments) {
  const int64_t gap = take_gap(self, arguments);
  const Value fill = arguments.take(U"fillchar", U" ");
  if (fill.text().size() != 1) fill.refuse("one character");
  const int64_t before = padded == kBoth ? gap / 2 + (gap % 2 == 1 && self.size() % 2 == 0) : padded == kLeft ? gap : 0;
  return repeat(fill.text(), before).append(self.text()).append(repeat(fill.text(), gap - before));
}

Value zero_fill(const Value& self, Arguments& arguments) {
  Text text(self.text());
  return text.insert(is_one_of(text[0], U"+-"), repeat(U"0", take_gap(self, arguments)));
}

const Builtins kStringMethods{
    {U"capitalize", converted<capitalize>},
    {U"center", justify<kBoth>},
    {U"count", count_parts},
    {U"endswith", has_affix<kRight>},
    {U"find", position<kLeft, false>},
    {U"format", [](const Value& self, Arguments& a) -> Value { return format_braces(self.text(), a.take_rest()); }},
    {U"index", position<kLeft, true>},
    {U"isalnum", is_all<is_alphanumeric>},
    {U"isalpha", is_all<is_letter>},
    {U"isdecimal", is_all<is_decimal>},
    {U"isdigit", is_all<is_decimal>},
    {U"islower", is_in_case<is_lower, is_upper>},
    {U"isspace", is_all<is_space>},
    {U"isupper", is_in_case<is_upper, is_lower>},
    {U"join", join},
    {U"ljust", justify<kRight>},
    {U"lower", converted<lower>},
    {U"lstrip", stripped<kLeft>},
    {U"partition", partition<kLeft>},
    {U"removeprefix", without_affix<kLeft>},
    {U"removesuffix", without_affix<kRight>},
    {U"replace", replaced},
    {U"rfind", position<kRight, false>},
    {U"rindex", position<kRight, true>},
    {U"rjust", justify<kLeft>},
    {U"rpartition", partition<kRight>},
    {U"rsplit", split<kRight>},
    {U"rstrip", stripped<kRight>},
    {U"split", split<kLeft>},
    {U"splitlines", lines},
    {U"startswith", has_affix<kLeft>},
    {U"strip", stripped<kBoth>},
    {U"title", converted<title>},
    {U"upper", converted<upper>},
    {U"zfill", zero_fill},
};

Value copy(const Value& self, Arguments&) { return self; }

Value get(const Value& self, Arguments& arguments) {
  const Value* found = self.find(arguments.take(U"key"));
  const Value fallback = arguments.take(U"default", None{});
  return found ? *found : fallback;
}

// The keys of a dict, its values, or both.
template <Side side>
Value view(const Value& self, Arguments&) {
  Items items;
  for (const auto& [key, value] : self.entries()) {
    items.push_back(side == kBoth ? Value(Items{key, value}, Sequence::kTuple) : side == kLeft ? key : value);
  }
  return {std::move(items), Sequence::kView};
}

Value count_items(const Value& self, Arguments& arguments) {
  const Value wanted = arguments.take(U"value");
  return std::ranges::count_if(self.items(), [&](const Value& item) { return equal(item, wanted); });
}

Value index_of_item(const Value& self, Arguments& arguments) {
  const Value wanted = arguments.take(U"value");
  const Items items = self.items();
  const auto found = std::ranges::find_if(items, [&](const Value& item) { return equal(item, wanted); });
  if (found == items.end()) throw Error(fmt::format("{} is not in the list", quote(str(wanted).text())));
  return found - items.begin();
}

const Builtins kDictMethods{
    {U"copy", copy},           {U"get", get},       {U"items", view<kBoth>}, {U"keys", view<kLeft>},
    {U"values", view<kRight>}, {U"clear", nullptr}, {U"pop", nullptr},       {U"popitem", nullptr},
    {U"setdefault", nullptr},  {U"update", nullptr}};

const Builtins kListMethods{{U"copy", copy}, {U"count", count_items}, {U"index", index_of_item}};

}  // namespace

std::optional<Value> find_method(const Value& subject, const Value& name) {
  if (!subject.is_indexed() && !subject.is<Entries>()) return std::nullopt;
  const Builtins& methods = subject.is<String>() ? kStringMethods : subject.is<Entries>() ? kDictMethods : kListMethods;
  const auto found = methods.find(name.text());
  if (found == methods.end()) return std::nullopt;
  const Builtin method = found->second;
  if (!method) return Undefined{*name.get<String>()};
  return Value(Object{[subject, method](Arguments& arguments) { return method(subject, arguments); }}, subject);
}

}  // namespace tarn::jinja

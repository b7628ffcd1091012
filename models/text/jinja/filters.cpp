#include <algorithm>
#include <cmath>

#include "models/text/jinja/builtins.h"
#include "models/text/jinja/numbers.h"
#include "models/text/jinja/operators.h"
#include "models/text/jinja/print.h"

namespace tarn::jinja {
namespace {

Value generator(Items items) { return {std::move(items), Sequence::kGenerator}; }

// Follows a path such as "function.name" or "0". None is the empty path. A fallback stands in for any undefined part.
Value follow(Value item, const Value& path, const Value& fallback = None{}) {
  if (path.is<None>()) return item;
  for (const Value& part : path.is<String>() ? call_method(path, U"split", {U"."}).items() : Items{path}) {
    const bool is_index = part.is<String>() && part.is_true() && std::ranges::all_of(part.text(), is_digit);
    item = subscript(item, is_index ? *parse_integer(part.text(), 10) : part);
    if (item.is<Undefined>() && !fallback.is<None>()) item = fallback;
  }
  return item;
}

// Each item, after the key that it is compared by.
Entries with_keys(const Value& items, const Value& is_case_sensitive, const Value& path) {
  Entries keyed;
  for (const Value& item : items.items()) {
    const Value key = follow(item, path);
    keyed.emplace_back(key.is<String>() && !is_case_sensitive.is_true() ? lower(key.text()) : key, item);
  }
  return keyed;
}

Entries take_keys(const Value& items, Arguments& arguments) {
  const Value is_case_sensitive = arguments.take(U"case_sensitive", false);
  return with_keys(items, is_case_sensitive, arguments.take(U"attribute", None{}));
}

Items items_of(const Entries& keyed) {
  Items items;
  for (const auto& entry : keyed) items.push_back(entry.second);
  return items;
}

Value sorted(const Entries& keyed, const Value& is_reversed) {
  // A tree, unlike std::sort, stays within bounds when a NaN breaks the order.
  const auto precedes = [&](const Value& a, const Value& b) {
    return !equal(a, b) && (is_reversed.is_true() ? less(b, a) : less(a, b));
  };
  const std::multimap<Value, Value, decltype(precedes)> tree(keyed.begin(), keyed.end(), precedes);
  return items_of({tree.begin(), tree.end()});
}

Value sort(const Value& self, Arguments& arguments) {
  const Value is_reversed = arguments.take(U"reverse", false);
  return sorted(take_keys(self, arguments), is_reversed);
}

Value dictsort(const Value& self, Arguments& arguments) {
  const Value is_case_sensitive = arguments.take(U"case_sensitive", false), by = arguments.take(U"by", U"key");
  if (by.text() != U"key" && by.text() != U"value") by.refuse("'key' or 'value'");
  const Entries keyed = with_keys(call_method(self, U"items"), is_case_sensitive, by.text() == U"key" ? 0 : 1);
  return sorted(keyed, arguments.take(U"reverse", false));
}

Value unique(const Value& self, Arguments& arguments) {
  Entries seen;
  for (const auto& entry : take_keys(self, arguments)) {
    if (!look_up(seen, entry.first)) seen.push_back(entry);
  }
  return generator(items_of(seen));
}

template <bool is_max>
Value extreme(const Value& self, Arguments& arguments) {
  const Entries keyed = take_keys(self, arguments);
  const auto key = &Entries::value_type::first;
  if (keyed.empty()) return {};
  return (is_max ? std::ranges::max_element(keyed, less, key) : std::ranges::min_element(keyed, less, key))->second;
}

Value sum(const Value& self, Arguments& arguments) {
  const Value path = arguments.take(U"attribute", None{});
  Value total = arguments.take(U"start", 0);
  if (total.is<String>()) total.refuse("a number");
  for (const Value& item : self.items()) total = arithmetic(U"+", total, follow(item, path));
  return total;
}

Value join_filter(const Value& self, Arguments& arguments) {
  const Value separator = str(arguments.take(U"d", U"")), path = arguments.take(U"attribute", None{});
  Items parts;
  for (const Value& item : self.items()) parts.push_back(str(follow(item, path)));
  return call_method(separator, U"join", {Value(std::move(parts))});
}

Value map(const Value& self, Arguments& arguments) {
  const std::optional<Value> path = arguments.positional.empty() ? arguments.take_keyword(U"attribute") : std::nullopt;
  const Value fallback = path ? arguments.take(U"default", None{}) : None{};
  const Value filter = path ? Value() : arguments.take(U"filter");
  const Arguments rest = path ? Arguments() : arguments.take_rest();
  Items items = self.is_true() ? self.items() : Items();
  for (Value& item : items) item = path ? follow(item, *path, fallback) : apply_filter(filter.text(), item, rest);
  return generator(std::move(items));
}

template <bool wanted, bool by_attribute>
Value select(const Value& self, Arguments& arguments) {
  const Value path = by_attribute ? arguments.take(U"attribute") : None{};
  const std::optional<Value> test = arguments.take_optional(U"test");
  const Arguments rest = arguments.take_rest();
  Items items = self.is_true() ? self.items() : Items();
  std::erase_if(items, [&](const Value& item) {
    const Value tested = follow(item, path);
    spend_steps(rest.positional.size());
    return (test ? apply_test(test->text(), tested, rest) : tested.is_true()) != wanted;
  });
  return generator(std::move(items));
}

Value first(const Value& self, Arguments&) {
  if (!self.is(Sequence::kGenerator)) return subscript(self.is_indexed() ? self : self.items(), 0);
  const Sequence& rest = *self.get<Sequence>();
  return rest.consumed < rest.items.size() ? rest.items[rest.consumed++] : Value();
}

Value last(const Value& self, Arguments&) {
  return self.size() == 0 ? Value() : subscript(self.is_indexed() ? self : self.items(), -1);
}

Value reverse(const Value& self, Arguments&) {
  const Value reversed = slice(self.is<String>() ? self : self.items(), None{}, None{}, -1);
  return self.is<String>() || self.is(Sequence::kGenerator) ? reversed : generator(reversed.items());
}

Value batch(const Value& self, Arguments& arguments) {
  const int64_t size = arguments.take(U"linecount").integer();
  const Value filler = arguments.take(U"fill_with", None{});
  if (size < 1) throw Error("a batch is empty");
  check_items(size);
  const Items items = self.items();
  Items batches;
  for (int64_t at = 0; at < std::ssize(items); at += size) {
    Items part(items.begin() + at, items.begin() + std::min<int64_t>(at + size, std::ssize(items)));
    if (!filler.is<None>()) part.resize(size, filler);
    batches.emplace_back(std::move(part));
  }
  return generator(std::move(batches));
}

Value pairs(const Value& self, Arguments&) {
  return generator(self.is<Undefined>() ? Items() : call_method(self.entries(), U"items").items());
}

Value or_default(const Value& self, Arguments& arguments) {
  const Value fallback = arguments.take(U"default_value", U"");
  const bool replaces_false = arguments.take(U"boolean", false).is_true();
  return self.is<Undefined>() || (replaces_false && !self.is_true()) ? fallback : self;
}

std::optional<double> float_of(const Value& value) {
  if (value.is<String>()) return parse_float(value.text());
  return value.is_number() || value.is<Undefined>() ? std::optional(value.number()) : std::nullopt;
}

Value as_float(const Value& self, Arguments& arguments) {
  const Value fallback = arguments.take(U"default", 0.0);
  return std::optional<Value>(float_of(self)).value_or(fallback);
}

Value as_integer(const Value& self, Arguments& arguments) {
  const Value fallback = arguments.take(U"default", 0), base = arguments.take(U"base", 10);
  if (self.is_integer()) return self.integer();
  if (const auto exact = self.is<String>() ? parse_integer(self.text(), base.integer()) : std::nullopt) return *exact;
  const std::optional<double> number = float_of(self);
  return number && std::isfinite(*number) ? to_integer(*number) : fallback;
}

Value absolute(const Value& self, Arguments&) { return negate(std::signbit(self.number()) ? self : negate(self)); }

Value rounded(const Value& self, Arguments& arguments) {
  const int64_t digits = arguments.take(U"precision", 0).integer();
  const Value method = arguments.take(U"method", U"common");
  if (digits < 0 || digits > 100) throw Error(fmt::format("rounding to {} digits is not supported", digits));
  if (method.text() == U"common") {
    if (self.is_integer()) return self.integer();
    return *parse_float(from_utf8(fmt::format("{:.{}f}", self.number(), digits)));
  }
  if (method.text() != U"ceil" && method.text() != U"floor") method.refuse("'common', 'ceil' or 'floor'");
  const double scale = std::pow(10.0, digits), scaled = self.number() * scale;
  return static_cast<double>(to_integer(method.text() == U"ceil" ? std::ceil(scaled) : std::floor(scaled))) / scale;
}

Text indentation(const Value& width) { return width.is<String>() ? Text(width.text()) : repeat(U" ", width.integer()); }

Value indent(const Value& self, Arguments& arguments) {
  const Text margin = indentation(arguments.take(U"width", 4));
  const bool indents_first = arguments.take(U"first", false).is_true();
  const bool indents_blank = arguments.take(U"blank", false).is_true();
  const Text text = Text(self.text()) + U"\n";
  Text out;
  char32_t mark = 0;  // of the break that ended the previous line
  for (const TextView line : split_lines(text)) {
    const bool is_first = line.data() == text.data();
    if (!is_first) out += U'\n' | mark;
    if (is_first ? indents_first : indents_blank || !line.empty()) append(out, margin);
    append(out, line);
    mark = mark_of(text[line.data() - text.data() + line.size()]);
  }
  return out;
}

// Unlike the method, this starts a word only after a space, a hyphen or an opening bracket.
Value title(const Value& self, Arguments&) {
  const Value string = str(self);
  Text out;
  for (TextView rest = string.text(); !rest.empty();) {
    const auto end = std::ranges::find_if(rest, [](char32_t c) { return is_space(c) || is_one_of(c, U"-({[<"); });
    const TextView word = rest.substr(0, end - rest.begin() + 1);
    out += upper(word.substr(0, 1)) + lower(word.substr(1));
    rest.remove_prefix(word.size());
  }
  return out;
}

Value replace_filter(const Value& self, Arguments& arguments) {
  const Value from = str(arguments.take(U"old")), to = str(arguments.take(U"new"));
  const Value limit = arguments.take(U"count", None{});
  return replace(str(self).text(), from.text(), to.text(), limit.is<None>() ? -1 : limit.integer());
}

Value truncate(const Value& self, Arguments& arguments) {
  const Value length = arguments.take(U"length", 255), cuts_words = arguments.take(U"killwords", false);
  const Value end = arguments.take(U"end", U"..."), leeway = arguments.take(U"leeway", 5);
  if (length.integer() < std::ssize(end)) throw Error("'truncate' has no room for its ending");
  if (!less(arithmetic(U"+", length, leeway), self.size())) return self;
  const TextView kept = self.text().substr(0, length.integer() - end.size());
  return Text(cuts_words.is_true() ? kept : kept.substr(0, kept.rfind(' '))).append(end.text());
}

Value count_words(const Value& self, Arguments&) {
  const Value string = str(self);
  size_t words = 0;
  for (bool is_inside = false; const char32_t c : string.text())
    words += !std::exchange(is_inside, is_word(c)) && is_inside;
  return words;
}

Value format(const Value& self, Arguments& arguments) {
  const Arguments rest = arguments.take_rest();
  return format_percent(str(self).text(),
                        rest.keywords.empty() ? Value(rest.positional, Sequence::kTuple) : rest.keywords);
}

Value tojson(const Value& self, Arguments& arguments) {
  JsonStyle style;
  style.ensure_ascii = arguments.take(U"ensure_ascii", false).is_true();
  if (const Value width = arguments.take(U"indent", None{}); !width.is<None>()) {
    style.indent = indentation(width);
    style.comma = U",";
  }
  if (const Value separators = arguments.take(U"separators", None{}); !separators.is<None>()) {
    const Items pair = separators.items();
    if (pair.size() != 2) separators.refuse("two separators");
    style.comma = pair[0].text();
    style.colon = pair[1].text();
  }
  style.sort_keys = arguments.take(U"sort_keys", false).is_true();
  return to_json(self, style);
}

template <Value (*convert)(const Value&)>
Value converted(const Value& self, Arguments&) {
  return convert(self);
}

Value length(const Value& self, Arguments&) { return self.size(); }

const Builtins kFilters{
    {U"abs", absolute},
    {U"batch", batch},
    {U"capitalize", [](const Value& v, Arguments&) { return call_method(str(v), U"capitalize"); }},
    {U"center", [](const Value& v, Arguments& a) { return call_method(str(v), U"center", {a.take(U"width", 80)}); }},
    {U"count", length},
    {U"d", or_default},
    {U"default", or_default},
    {U"dictsort", dictsort},
    {U"e", converted<escape_html>},
    {U"escape", converted<escape_html>},
    {U"first", first},
    {U"float", as_float},
    {U"format", format},
    {U"indent", indent},
    {U"int", as_integer},
    {U"items", pairs},
    {U"join", join_filter},
    {U"last", last},
    {U"length", length},
    {U"list", [](const Value& v, Arguments&) { return Value(v.items()); }},
    {U"lower", [](const Value& v, Arguments&) { return call_method(str(v), U"lower"); }},
    {U"map", map},
    {U"max", extreme<true>},
    {U"min", extreme<false>},
    {U"reject", select<false, false>},
    {U"rejectattr", select<false, true>},
    {U"replace", replace_filter},
    {U"reverse", reverse},
    {U"round", rounded},
    {U"safe", converted<to_markup>},
    {U"select", select<true, false>},
    {U"selectattr", select<true, true>},
    {U"sort", sort},
    {U"string", converted<str>},
    {U"sum", sum},
    {U"title", title},
    {U"tojson", tojson},
    {U"trim", [](const Value& v, Arguments& a) { return call_method(str(v), U"strip", {a.take(U"chars", None{})}); }},
    {U"truncate", truncate},
    {U"unique", unique},
    {U"upper", [](const Value& v, Arguments&) { return call_method(str(v), U"upper"); }},
    {U"wordcount", count_words},
};

}  // namespace

bool is_filter(TextView name) { return kFilters.contains(name); }

Value apply_filter(TextView name, const Value& subject, Arguments arguments) {
  const Descent descent;
  spend_bytes(2 * (arguments.positional.size() + 2 * arguments.keywords.size()) * sizeof(Value));  // map() copies them
  if (!is_filter(name)) throw Error(fmt::format("the filter {} is not supported", quote(name)));
  const Builtin filter = kFilters.at(name);
  Value result = filter(subject, arguments);
  arguments.expect_no_more();
  return result;
}

}  // namespace tarn::jinja

#include "models/text/jinja/value.h"

#include <algorithm>
#include <array>

namespace tarn::jinja {
namespace {

constexpr size_t kOverheadBytes = 96;  // roughly, of a shared allocation
constexpr size_t kMaxUnindexedEntries = 32;

void check_key(const Value& key) {
  if (key.is(Sequence::kList) || key.is<Entries>()) key.refuse("a key");
}

}  // namespace

Value::Value(Text text) {
  const size_t size = text.size();
  check_characters(size);
  spend_bytes(kOverheadBytes + size * sizeof(char32_t));
  data_ = String{std::make_shared<Text>(std::move(text)), size};
}

Value::Value(Items items, Sequence::Kind kind) {
  check_items(items.size());
  spend_bytes(kOverheadBytes + items.size() * sizeof(Value));
  for (const Value& item : items) hold(item);
  data_ = std::make_shared<const Sequence>(Sequence{std::move(items), kind});
}

Value::Value(Entries entries) {
  spend_bytes(kOverheadBytes + entries.size() * 2 * sizeof(Value));
  for (const auto& [key, value] : entries) {
    hold(key);
    hold(value);
  }
  data_ = std::make_shared<const Dict>(Dict{std::move(entries)});
}

Value::Value(Object object, const Value& held) : data_(std::make_shared<const Object>(std::move(object))) {
  spend_bytes(kOverheadBytes);
  hold(held);
}

void Value::hold(const Value& part) { depth_ = std::max(depth_, check_depth(part.depth_ + 1)); }

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (is_iterable()) return is(Sequence::kGenerator) || size() > 0;
  return !is<None>();
}

int64_t Value::integer() const {
  if (!is_integer()) refuse("an integer");
  return is<bool>() ? *get<bool>() : *get<int64_t>();
}

double Value::number() const {
  if (!is_number()) refuse("a number");
  return is<double>() ? *get<double>() : static_cast<double>(integer());
}

TextView Value::text() const {
  if (!is<String>()) refuse("a string");
  spend_reading(size());
  return get<String>()->view();
}

const Entries& Value::entries() const {
  if (!is<Entries>()) refuse("a dict");
  return *get<Entries>();
}

const Value* Value::find(const Value& key) const {
  const Entries& all = entries();
  if (all.size() <= kMaxUnindexedEntries || !key.is<String>()) return look_up(all, key);
  auto& positions = get<Dict>()->positions;
  if (positions.empty()) {
    spend_steps(all.size());
    for (size_t i = 0; i < all.size(); ++i) {
      if (!all[i].first.is<String>()) continue;
      spend_bytes(kOverheadBytes + all[i].first.size() * sizeof(char32_t));
      positions.emplace(all[i].first.text(), i);
    }
  }
  const auto found = positions.find(key.text());
  return found == positions.end() ? nullptr : &all[found->second].second;
}

Items Value::items() const {
  if (!is_iterable()) refuse("something to iterate over");
  Items items;
  if (const auto* sequence = get<Sequence>()) {
    items.assign(sequence->items.begin() + sequence->consumed, sequence->items.end());
    if (is(Sequence::kGenerator)) sequence->consumed = sequence->items.size();
  } else if (is<Entries>()) {
    for (const auto& entry : entries()) items.push_back(entry.first);
  } else if (is<String>()) {
    check_items(size());
    for (const char32_t c : text()) items.emplace_back(Text{c});
  }
  spend_steps(items.size());
  return items;
}

size_t Value::size() const {
  if (is<String>()) return get<String>()->size;
  if (is<Entries>()) return entries().size();
  if (is<Undefined>()) return 0;
  if (!is<Sequence>() || is(Sequence::kGenerator)) refuse("something with a length");
  return get<Sequence>()->items.size();
}

std::string Value::describe() const {
  static constexpr std::array kSequences{"a list", "a tuple", "a range", "a view of a dict", "a generator"};
  static constexpr std::array kTypes{"an undefined value", "none",       "a boolean", "an integer", "a float",
                                     "a string",           "a sequence", "a dict",    "a function", "a namespace"};
  if (const auto* undefined = get<Undefined>(); undefined && undefined->name.size > 0) {
    return "the undefined " + quote(undefined->name.view());
  }
  return is<Sequence>() ? kSequences[get<Sequence>()->kind] : kTypes[data_.index()];
}

void Value::refuse(std::string_view wanted) const {
  throw Error(fmt::format("expected {}, not {}", wanted, describe()));
}

bool equal(const Value& a, const Value& b) {
  const Descent descent;
  if (a.is<String>() && b.is<String>()) return a.size() == b.size() && a.text() == b.text();
  if (a.is_integer() && b.is_integer()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (const Sequence* x = a.get<Sequence>(), *y = b.get<Sequence>(); x && y) {
    return x == y ||
           (x->kind == y->kind && !a.is(Sequence::kGenerator) && std::ranges::equal(x->items, y->items, equal));
  }
  if (a.is<Entries>() && b.is<Entries>()) {
    return a.size() == b.size() && std::ranges::all_of(a.entries(), [&](const auto& entry) {
             const Value* other = b.find(entry.first);
             return other && equal(entry.second, *other);
           });
  }
  if (a.is<Namespace*>() && b.is<Namespace*>()) return *a.get<Namespace*>() == *b.get<Namespace*>();
  if (a.is<Object>()) return a.get<Object>() == b.get<Object>();
  return (a.is<None>() && b.is<None>()) || (a.is<Undefined>() && b.is<Undefined>());
}

const Value* look_up(const Entries& entries, const Value& key) {
  check_key(key);
  for (const auto& entry : entries) {
    if (equal(entry.first, key)) return &entry.second;
  }
  return nullptr;
}

void store(Entries& entries, const Value& key, Value value) {
  check_key(key);
  const auto entry = std::ranges::find_if(entries, [&](const auto& other) { return equal(other.first, key); });
  if (entry == entries.end()) {
    entries.emplace_back(key, std::move(value));
  } else {
    entry->second = std::move(value);
  }
}

std::optional<Value> Arguments::take_optional(TextView name) {
  return taken < positional.size() ? positional[taken++] : take_keyword(name);
}

std::optional<Value> Arguments::take_keyword(TextView name) {
  const auto entry = std::ranges::find_if(keywords, [&](const auto& other) { return other.first.text() == name; });
  if (entry == keywords.end()) return std::nullopt;
  Value value = entry->second;
  keywords.erase(entry);
  return value;
}

Value Arguments::take(TextView name) {
  if (std::optional<Value> value = take_optional(name)) return *value;
  throw Error(fmt::format("the argument {} is missing", quote(name)));
}

Arguments Arguments::take_rest() {
  const auto first = positional.begin() + std::exchange(taken, positional.size());
  return {Items(first, positional.end()), std::exchange(keywords, {})};
}

void Arguments::expect_no_more() const {
  if (taken < positional.size()) throw Error("a call has too many arguments");
  if (!keywords.empty()) throw Error(fmt::format("the argument {} is not expected", quote(keywords[0].first.text())));
}

}  // namespace tarn::jinja

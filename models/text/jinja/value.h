#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "models/text/jinja/budget.h"
#include "models/text/jinja/text.h"

namespace tarn::jinja {

class Value;
struct Arguments;
using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;

// The start of a shared buffer. Concatenation extends a buffer of its own making in place, so that a template that
// gathers its output in a variable takes linear time.
struct String {
  std::shared_ptr<Text> buffer;
  size_t size = 0;
  bool can_grow = false;
  bool is_markup = false;  // from the filters `safe` and `escape`: what is added to it is escaped for HTML

  TextView view() const { return buffer ? TextView(buffer->data(), size) : TextView(); }
};

struct Undefined {
  String name;
};

struct None {};

// Python's sequences and iterators differ in how they print and in what they refuse.
struct Sequence {
  enum Kind { kList, kTuple, kRange, kView, kGenerator };

  Items items;
  Kind kind = kList;
  mutable size_t consumed = 0;  // a generator yields each item once
};

struct Dict {
  Entries entries;
  mutable std::map<Text, size_t, std::less<>> positions = {};  // of a large one's string keys, once one is looked up
};

// A function, a bound method, a macro, or `loop`.
struct Object {
  std::function<Value(Arguments&)> call;
  std::function<Value(const Text&)> attribute = nullptr;
};

// The only values that change, and so the only ones that could form a cycle. The rendering owns them, not a Value.
struct Namespace {
  Entries entries;
};

// A Python value, cheap to copy. An accessor throws if the value is of another type.
class Value {
 public:
  Value() = default;
  Value(Undefined undefined) : data_(std::move(undefined)) {}
  Value(None none) : data_(none) {}
  Value(bool flag) : data_(flag) {}
  Value(std::integral auto number) : data_(static_cast<int64_t>(number)) {}
  Value(double number) : data_(number) {}
  Value(String string) : data_(std::move(string)) {}
  Value(Text text);
  Value(TextView text) : Value(Text(text)) {}
  Value(const char32_t* text) : Value(Text(text)) {}
  Value(Items items, Sequence::Kind kind = Sequence::kList);
  Value(Entries entries);
  Value(Object object) : Value(std::move(object), None{}) {}
  Value(Object object, const Value& held);  // `held` is what the object's functions keep alive
  Value(Namespace* space) : data_(space) {}

  template <class T>
  bool is() const {
    return get<T>() != nullptr;
  }
  template <class T>
  const T* get() const {
    if constexpr (std::same_as<T, Entries>) {
      return is<Dict>() ? &get<Dict>()->entries : nullptr;
    } else if constexpr (std::same_as<T, Sequence> || std::same_as<T, Dict> || std::same_as<T, Object>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&data_);
      return shared ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&data_);
    }
  }
  bool is(Sequence::Kind kind) const { return is<Sequence>() && get<Sequence>()->kind == kind; }
  bool is_integer() const { return is<int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>(); }
  bool is_indexed() const { return is<String>() || (is<Sequence>() && get<Sequence>()->kind <= Sequence::kRange); }
  bool is_iterable() const { return is<String>() || is<Sequence>() || is<Entries>() || is<Undefined>(); }
  bool is_true() const;

  int64_t integer() const;
  double number() const;
  TextView text() const;  // good until the next concatenation
  const Entries& entries() const;
  const Value* find(const Value& key) const;  // in a dict; null if it is missing
  Items items() const;                        // what a loop visits
  size_t size() const;

  std::string describe() const;  // "a list", for an error
  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  void hold(const Value& part);

  std::variant<Undefined, None, bool, int64_t, double, String, std::shared_ptr<const Sequence>,
               std::shared_ptr<const Dict>, std::shared_ptr<const Object>, Namespace*>
      data_;
  int depth_ = 0;  // bounded, because destructors recurse
};

bool equal(const Value& a, const Value& b);
const Value* look_up(const Entries& entries, const Value& key);
void store(Entries& entries, const Value& key, Value value);

// A callee takes its parameters in order, each by position or by name. What it leaves is an error.
struct Arguments {
  Items positional;
  Entries keywords;
  size_t taken = 0;

  std::optional<Value> take_optional(TextView name);
  std::optional<Value> take_keyword(TextView name);
  Value take(TextView name);
  Value take(TextView name, const Value& fallback) { return take_optional(name).value_or(fallback); }
  Arguments take_rest();
  void expect_no_more() const;
};

}  // namespace tarn::jinja

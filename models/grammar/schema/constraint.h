#pragma once

#include <compare>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <variant>

#include "core/ordered_json.h"
#include "models/grammar/grammar.h"
#include "models/grammar/json/json_number.h"
#include "models/grammar/limits.h"

// What a JSON Schema asks of a value, in one form for all drafts. As with the keywords, a constraint on one type holds
// for all values of other types.
namespace tarn::grammar::schema {

using Json = OrderedJson;

// A set of these bits.
using Types = unsigned;
inline constexpr Types kObject = 1;
inline constexpr Types kArray = 2;
inline constexpr Types kString = 4;
inline constexpr Types kInteger = 8;
inline constexpr Types kFraction = 16;  // any other number
inline constexpr Types kBoolean = 32;
inline constexpr Types kNull = 64;
inline constexpr Types kNumber = kInteger | kFraction;
inline constexpr Types kAnyType = 127;

Types type_of(const Json& value);

struct Constraint;
using Constraints = std::vector<const Constraint*>;

struct AllOf {
  Constraints parts;
  auto operator<=>(const AllOf&) const = default;
};

struct AnyOf {
  Constraints parts;
  auto operator<=>(const AnyOf&) const = default;
};

struct OneOf {
  Constraints parts;
  auto operator<=>(const OneOf&) const = default;
};

struct Not {
  const Constraint* part;
  auto operator<=>(const Not&) const = default;
};

// Every cycle leads through one of these. The target is set once it has been read.
struct Reference {
  const Constraint** target;
  auto operator<=>(const Reference&) const = default;
};

// Some validators ask this and others do not, as with a keyword of another draft. So it is enforced, but a value that
// breaks it is not known to be invalid.
struct Disputed {
  const Constraint* part;
  auto operator<=>(const Disputed&) const = default;
};

// No value is known to satisfy it, or to break it.
struct Unsupported {
  std::string cause;
  std::string remedy;
  auto operator<=>(const Unsupported&) const = default;
};

struct OfType {
  Types types;
  auto operator<=>(const OfType&) const = default;
};

class Enum {
 public:
  explicit Enum(const Json& values);

  // A text that two values share if JSON Schema calls them equal.
  static std::string key_of(const Json& value);

  const std::vector<Json>& values() const { return values_; }  // no two are equal
  const std::set<std::string>& keys() const { return keys_; }
  Types types() const { return types_; }

  bool operator==(const Enum& other) const { return text_ == other.text_; }
  std::strong_ordering operator<=>(const Enum& other) const { return text_ <=> other.text_; }

 private:
  std::string text_;
  std::vector<Json> values_;
  std::set<std::string> keys_;
  Types types_ = 0;
};

// Of an object's properties, an array's items or a string's characters.
struct Count {
  Types type;
  Index least = 0;
  Index most = kUnbounded;
  auto operator<=>(const Count&) const = default;
};

struct Required {
  std::vector<std::string> order = {};
  std::set<std::string, std::less<>> names = {};
  auto operator<=>(const Required&) const = default;
};

// properties, patternProperties and additionalProperties, which depend on each other.
struct Members {
  std::vector<std::string> order = {};  // empty where tarn has derived these: they then declare no property
  std::map<std::string, const Constraint*, std::less<>> named = {};
  std::map<std::string, const Constraint*> patterns = {};
  const Constraint* rest = nullptr;  // if it is given
  auto operator<=>(const Members&) const = default;
};

struct Names {
  const Constraint* part;
  auto operator<=>(const Names&) const = default;
};

struct Items {
  Constraints first = {};
  const Constraint* rest = nullptr;  // if it is given
  auto operator<=>(const Items&) const = default;
};

struct Contains {
  const Constraint* part;
  Index least;
  Index most;
  auto operator<=>(const Contains&) const = default;
};

struct Unique {
  std::strong_ordering operator<=>(const Unique&) const = default;
};

// For the properties or the items to which nothing in `scope` applies.
struct Unevaluated {
  Types type;
  const Constraint* scope;
  const Constraint* part;
  auto operator<=>(const Unevaluated&) const = default;
};

struct Matches {
  std::string pattern;
  auto operator<=>(const Matches&) const = default;
};

struct Format {
  std::string name;
  auto operator<=>(const Format&) const = default;
};

Number number_of(const Json& value);

struct MultipleOf {
  double divisor;
  auto operator<=>(const MultipleOf&) const = default;
};

struct Constraint {
  using Form = std::variant<AllOf, AnyOf, OneOf, Not, Reference, Disputed, Unsupported, OfType, Enum, Count, Required,
                            Members, Names, Items, Contains, Unique, Unevaluated, Matches, Format, Bound, MultipleOf>;
  Form form;

  // Null if it has another form.
  template <class Wanted>
  const Wanted* as() const {
    return std::get_if<Wanted>(&form);
  }

  // The one type whose values it can forbid, or none if there is no such type.
  Types subject() const;

  bool operator<(const Constraint& other) const { return std::is_lt(form <=> other.form); }
};

// Owns constraints and interns them (hash-consing), so that equal ones have the same address.
class ConstraintPool {
 public:
  explicit ConstraintPool(CompileBudget& budget) : budget_(budget) {}

  const Constraint* add(Constraint::Form form);
  Reference new_reference() { return {&targets_.emplace_back()}; }

  const Constraint* anything() const { return anything_; }
  const Constraint* nothing() const { return nothing_; }

  // These simplify where that is easy.
  const Constraint* all_of(const Constraints& parts);
  const Constraint* any_of(const Constraints& parts);
  const Constraint* negated(const Constraint* part);

  const Constraint* required(const std::string& name) { return add(Required{{name}, {name}}); }
  const Constraint* property(const std::string& name, const Constraint* value) {
    return add(Members{{name}, {{name, value}}});
  }

  const Constraint* absent(const std::string& name) { return add(Members{{}, {{name, nothing_}}}); }
  const Constraint* unsupported(std::string_view keyword, std::string_view when = "");

  // Each once, in their order.
  Constraints distinct(const Constraints& parts, const Constraint* left_out = nullptr);

 private:
  CompileBudget& budget_;
  std::set<Constraint> constraints_;
  std::deque<const Constraint*> targets_;
  const Constraint* anything_ = add(AllOf{});
  const Constraint* nothing_ = add(AnyOf{});
};

// `when` is empty, or says in what case, as in " beside prefixItems".
Error not_enforced(std::string_view keyword, std::string_view when = "");

// A user's text, fit for one line of a message.
std::string quote(std::string_view text);

}  // namespace tarn::grammar::schema

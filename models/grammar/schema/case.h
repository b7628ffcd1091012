#pragma once

#include <optional>

#include "models/grammar/schema/constraint.h"

namespace tarn::grammar::schema {

// One way to satisfy a schema, with every choice made: a term of its disjunctive normal form.
struct Case {
  Types types = kAnyType;
  bool is_typed = false;                                // a keyword has named the types
  std::optional<std::vector<const Json*>> values = {};  // if they are listed; then nothing below applies
  Constraints parts = {};                               // each has a subject
  Constraints excluded = {};                            // enums, patterns and divisors that must not hold
  Constraints to_break = {};                            // what must not hold, and is still to be worked out
  Constraints branches = {};                            // the alternatives that were chosen

  template <class Form>
  std::vector<const Form*> each() const {
    std::vector<const Form*> found;
    for (const Constraint* part : parts) {
      if (const Form* form = part->as<Form>()) found.push_back(form);
    }
    return found;
  }

  // Unless the types are named, only those that its keywords apply to: `properties` alone means an object.
  Types intended_types() const;

  Count count(Types type) const;
  bool has_room_between_bounds() const;

  bool is_required(std::string_view name) const;
  const Constraint* declaration_of(std::string_view name) const;  // its first schema among `properties`, if any
  bool declares(std::string_view name) const { return is_required(name) || declaration_of(name) != nullptr; }
  std::vector<std::string> declared_names() const;  // by `properties` and then by `required`, in their order

  Index prefix_length() const;
  Constraints on_item(Index position) const;

  size_t bytes() const;  // roughly
};

}  // namespace tarn::grammar::schema

#pragma once

#include "models/grammar/schema/constraint.h"

namespace tarn::grammar::schema {

// The tags of a discriminated union: the value itself, or the properties, for which each alternative of a oneOf lists
// values that no other does. Finding them takes linear time, where excluding each alternative from each other does not.
struct Tags {
  bool is_value = false;
  std::vector<std::string> properties = {};
};

Tags tags_of(const OneOf& choice, CompileBudget& budget);

// Whether it declares the property, but lists no values for it.
bool leaves_open(const Constraint* branch, const std::string& property, CompileBudget& budget);

// Of OpenAPI's discriminator in this schema. Null if there is none.
const Json& discriminator_field(const Json& schema, const char* name);

// The values of a discriminator that stand for this $ref: those in its mapping, or else the name of the schema.
Json names_in_mapping(const Json& mapping, const std::string& reference);

}  // namespace tarn::grammar::schema

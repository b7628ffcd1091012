#pragma once

#include "models/grammar/schema/constraint.h"

namespace tarn::grammar::schema {

// What tells all the alternatives of a oneOf apart, because each lists values for it that no other does. Finding that
// takes linear time, where excluding each alternative from each other one does not.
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

#pragma once

#include "models/grammar/schema/constraint.h"

namespace tarn::grammar::schema {

struct Reading {
  const Constraint* constraint;
  std::vector<std::string> warnings;  // of what the schema may not mean, such as a misspelling
};

// Reads the parts of a schema that its root leads to. Throws for a malformed keyword, or if `is_lenient` passes over
// it.
Reading read_schema(const Json& root, ConstraintPool& pool, CompileBudget& budget, bool is_lenient);

}  // namespace tarn::grammar::schema

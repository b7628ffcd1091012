#pragma once

#include "models/grammar/schema/case.h"

// Keywords that no grammar follows directly, in terms of those that one does. Each result is enough to satisfy them.
namespace tarn::grammar::schema {

// The items that match stand together, near the start.
const Constraint* rewritten(const Contains& wanted, ConstraintPool& pool, CompileBudget& budget);

// The case must have made the choices within the keyword's scope.
const Constraint* rewritten(const Unevaluated& rest, const Case& within, ConstraintPool& pool, CompileBudget& budget);

}  // namespace tarn::grammar::schema

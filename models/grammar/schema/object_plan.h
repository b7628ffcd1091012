#pragma once

#include "models/grammar/schema/solver.h"

namespace tarn::grammar::schema {

// The members that an object may be given.
struct ObjectPlan {
  struct Property {
    std::string name;
    const Constraint* value;
    bool is_required;
  };

  // Members whose names the model chooses. None has the name of a Property.
  struct Others {
    const Constraint* names;
    const Constraint* values;
  };

  std::vector<Property> properties;
  std::vector<Others> others;
  Count count;
};

// If the case declares properties, it gets others only by patternProperties, or as minProperties needs them. A model
// would otherwise misspell names, or add its own.
ObjectPlan plan_object(const Case& object, Solver& solver, ConstraintPool& pool, CompileBudget& budget);

}  // namespace tarn::grammar::schema

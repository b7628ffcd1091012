#pragma once

#include "models/grammar/schema/case.h"
#include "models/grammar/schema/tags.h"
#include "models/grammar/schema/validator.h"

namespace tarn::grammar::schema {

struct Solution {
  std::vector<Case> cases;  // each lists its values, or has one of the types object, array, string and number
  Constraints obstacles;    // the Unsupported constraints for which cases were left out
};

// Takes the choices and negations out of a constraint, by splitting it into cases.
//
// A case only ever gains constraints that are enough for what is asked of it. So every value of a case is valid,
// whatever the heuristics decide; they bear only on which valid values remain.
class Solver {
 public:
  // If `is_lenient`, what is not supported holds for any value.
  Solver(ConstraintPool& pool, CompileBudget& budget, bool is_lenient)
      : pool_(pool), budget_(budget), validator_(budget), is_lenient_(is_lenient) {}

  const Solution& solve(const Constraint* constraint);

  // What the case asks of the property with this name.
  const Constraint* on_property(const Case& within, const std::string& name);

 private:
  using Cases = std::vector<Case>;

  Cases with(Cases cases, const Constraint* constraint);
  Cases with(const Case& one, const Constraint* constraint);
  Cases with_any_of(const Cases& cases, const Constraints& branches, const OneOf* exclusive);
  Cases without_others(Cases cases, const OneOf& choice, size_t chosen);

  // These return whether the case still has values.
  bool add(Case& one, const Constraint* constraint);
  bool add_values(Case& one, const Enum& listed);
  bool filter_values(Case& one, const Constraint* constraint);

  bool is_consistent(const Case& one, const Constraint* added);
  bool may_hold(const Constraint* constraint);

  void settle(Case one, Cases& settled);
  Cases breaking(const Case& one, const Constraint* constraint);

  ConstraintPool& pool_;
  CompileBudget& budget_;
  Validator validator_;
  bool is_lenient_;
  std::map<const Constraint*, Solution> solutions_;
  std::map<const OneOf*, Tags> tags_;
  Constraints unsolved_;    // what solve() is working on, outermost first
  Constraints references_;  // those that the innermost of these is within
  Constraints obstacles_;   // that it has met
  int depth_ = 0;
};

}  // namespace tarn::grammar::schema

#pragma once

#include "models/grammar/schema/case.h"
#include "models/grammar/schema/validator.h"

namespace tarn::grammar::schema {

// Pushes a negation inwards, by De Morgan's laws: finds constraints under which the values of a case, which all have
// one type, break (that is, fail to satisfy) a given one.
class Negation {
 public:
  Negation(const Case& within, ConstraintPool& pool, Validator& validator, CompileBudget& budget)
      : case_(within), pool_(pool), validator_(validator), budget_(budget) {}

  // Simple consequences of a constraint, so that it is enough to break any one. Those come last that take a property
  // which the case does not declare.
  Constraints conditions_of(const Constraint* constraint);

  // Each of these is enough to break the condition. There may be other ways too.
  Constraints ways_to_break(const Constraint* condition);

  // Whether the rules for strings and numbers break it by themselves; see Case::excluded.
  bool is_exclusion(const Constraint* constraint) const;

 private:
  void split(const Constraint* constraint, int depth);
  void split_members(const Members& members);
  Constraints ways_to_break(const Members& members);
  Constraints ways_to_break(const Items& items);
  const Constraint* way_to_break(const Format& format);

  const Case& case_;
  ConstraintPool& pool_;
  Validator& validator_;
  CompileBudget& budget_;
  Constraints conditions_;
  Constraints last_conditions_;
};

}  // namespace tarn::grammar::schema

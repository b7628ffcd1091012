#pragma once

#include <optional>

#include "models/grammar/schema/json_schema.h"
#include "models/tools/tool_set.h"

namespace tarn::tools {

// Compiles the schemas of one request's tools into one grammar, with a bound on the work for all of them together.
class ArgumentCompiler {
 public:
  ArgumentCompiler(grammar::Grammar& grammar, const grammar::Notation& notation)
      : grammar_(grammar), notation_(notation) {}

  // Throws for a strict tool whose schema cannot be enforced. Any other then takes any object, as it does once the
  // tools have used up their share of the grammar or of the work.
  grammar::Rule compile(const Tool& tool);

 private:
  std::optional<grammar::Rule> try_to_compile(const Tool& tool);
  grammar::SchemaOptions options(bool is_strict, grammar::CompileBudget* budget) const;

  grammar::Grammar& grammar_;
  grammar::Notation notation_;
  grammar::CompileBudget strict_budget_;  // apart, so that no other tool gets a strict one refused
  grammar::CompileBudget lenient_budget_;
  size_t discarded_rules_ = 0;
  int limits_reached_ = 0;
  std::optional<grammar::Rule> any_object_;
};

}  // namespace tarn::tools

#pragma once

#include <map>
#include <string>

#include "core/error.h"
#include "models/grammar/grammar.h"
#include "models/grammar/limits.h"

namespace tarn::grammar::schema {

// Keeps account of what a grammar leaves out of its schema. Whether that refuses the schema or only deserves a warning
// shows once the grammar knows which of its rules are possible.
class Omissions {
 public:
  Omissions(Grammar& grammar, CompileBudget& budget) : grammar_(grammar), budget_(budget) {}

  // A rule that matches nothing, for this reason.
  Rule left_out(const Error& reason);

  // A property may have several rules, one for each case. `owner` tells it from others of the same name.
  void add_optional_property(const std::string& name, const void* owner, Rule value);

  // After Grammar::mark_possible(). Throws if nothing matches the root.
  std::vector<std::string> warnings(Rule first, Rule root) const;

 private:
  struct Property {
    std::string name;
    std::vector<Rule> values;
  };

  std::map<Rule, const Error*> reasons_for_impossible_rules(Rule first) const;

  Grammar& grammar_;
  CompileBudget& budget_;
  std::map<Rule, Error> reasons_;
  std::vector<Property> properties_;
  std::map<std::pair<std::string, const void*>, size_t> positions_;  // among those
};

// Logs the first few, but for those that were logged lately: many requests have the same schema.
void warn_once(const std::vector<std::string>& warnings);

}  // namespace tarn::grammar::schema

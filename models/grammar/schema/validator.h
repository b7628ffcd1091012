#pragma once

#include "models/grammar/json/string_schema.h"
#include "models/grammar/schema/constraint.h"

namespace tarn::grammar::schema {

// Tests the values that a schema itself gives, such as those of an enum and the names of properties. The result is
// unknown where validators disagree, or where a keyword is not supported.
class Validator {
 public:
  explicit Validator(CompileBudget& budget) : budget_(budget) {}

  Truth test(const Constraint* constraint, const Json& value);

  struct Applying {
    Constraints surely;
    Constraints perhaps;
  };

  // What these ask of the property with this name.
  Applying applying(const Members& members, const std::string& name);

 private:
  Truth matches(const std::string& pattern, const std::string& text);

  Truth test_form(const AllOf& all, const Json& value);
  Truth test_form(const AnyOf& any, const Json& value);
  Truth test_form(const OneOf& one, const Json& value);
  Truth test_form(const Not& negation, const Json& value);
  Truth test_form(const Reference& reference, const Json& value);
  Truth test_form(const Disputed& disputed, const Json& value);
  Truth test_form(const Enum& listed, const Json& value);
  Truth test_form(const Members& members, const Json& value);
  Truth test_form(const Names& names, const Json& value);
  Truth test_form(const Items& items, const Json& value);
  Truth test_form(const Contains& wanted, const Json& value);
  Truth test_form(const Matches& wanted, const Json& value);
  Truth test_form(const Format& format, const Json& value);
  template <class Form>
  Truth test_form(const Form& form, const Json& value);

  CompileBudget& budget_;
  std::map<std::string, StringTest> patterns_;
  std::map<std::string, StringTest> formats_;
  int depth_ = 0;
};

}  // namespace tarn::grammar::schema

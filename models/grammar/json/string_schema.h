#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/grammar/derivatives.h"
#include "models/grammar/pattern.h"

namespace tarn::grammar {

// All that a schema asks of a string, be it a value or the name of a property.
struct StringSchema {
  std::vector<std::string> patterns = {};
  std::vector<std::string> formats = {};  // those that tarn does not know ask nothing
  Index min_length = 0;
  Index max_length = kUnbounded;
  std::vector<std::string> excluded_patterns = {};
  std::vector<std::string> excluded_values = {};
};

// Strings that every validator takes, though maybe not all of them: that it is_empty() does not prove that there are
// none. Throws for a pattern that tarn cannot read.
Pattern strings_of(const StringSchema& schema, CompileBudget& budget);

// Whether every validator takes a value, or none does. In Kleene's three-valued logic, "and" is the least of its
// operands, and "or" the greatest.
enum class Truth { kFalse, kUnknown, kTrue };

// Tests given strings. It gets cheaper with each, so one should serve for all the values of an enum.
//
// A format never gives kFalse, since a validator need not check it. A pattern that tarn cannot read gives kUnknown.
class StringTest {
 public:
  StringTest(StringSchema schema, CompileBudget& budget);
  StringTest(const StringTest&) = delete;
  StringTest& operator=(const StringTest&) = delete;

  Truth operator()(std::string_view text);

 private:
  bool takes(Derivatives::Term term, std::string_view text);

  StringSchema schema_;
  std::vector<Regex> regexes_;  // which the terms refer to
  Derivatives terms_;
  Derivatives::Term surely_ = Derivatives::kAnyText;
  Derivatives::Term perhaps_ = Derivatives::kAnyText;
};

}  // namespace tarn::grammar

#pragma once

#include "models/grammar/json/json_number.h"
#include "models/grammar/json/string_schema.h"
#include "models/grammar/schema/case.h"

// A case of strings or numbers, in the terms of their grammar rules.
namespace tarn::grammar::schema {

StringSchema strings_in(const Case& strings);

struct Numbers {
  NumberRange range;
  bool is_narrowed = false;  // to those near zero or a bound, since multiples can only be excluded one by one
};

// Throws where the multiples of a fraction are excluded.
Numbers numbers_in(const Case& numbers);

}  // namespace tarn::grammar::schema

#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "core/ordered_json.h"

namespace tarn {

// JSON that users write and read: requests, schemas and lines of output.

// Throws with the position of the error.
OrderedJson parse_user_json(std::string_view text);

// These members of an object that is not valid JSON, as far as they can be found. A value that is not a valid string,
// number or literal becomes an empty object.
OrderedJson salvage_members(std::string_view text, std::initializer_list<std::string_view> keys);

// Turns the members that were parsed as doubles back into their text, since 1.10 or a long id would not survive as one.
void keep_spelling_of_floats(std::string_view text, OrderedJson& object);

// With its newline, and with nothing else that a terminal or a reader of lines would act on.
std::string json_line(const OrderedJson& document);

}  // namespace tarn

#pragma once

#include <optional>
#include <string_view>

#include "models/grammar/schema/document.h"

// The keywords that can forbid a value. Any other is passed over.
namespace tarn::grammar::schema {

bool is_keyword(std::string_view name);
bool is_in_draft(std::string_view keyword, Draft draft);

// Throws if the keyword cannot have such a value.
void check_form(std::string_view keyword, const Json& value);

Error malformed(std::string_view keyword, std::string_view wanted);

// The keyword that this other name probably stands for.
std::optional<std::string_view> likely_keyword(std::string_view name);

}  // namespace tarn::grammar::schema

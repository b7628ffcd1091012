#pragma once

#include <string_view>

#include "models/grammar/pattern.h"

namespace tarn::grammar {

// The JSON strings, with their quotes, whose value the pattern has: in well-formed UTF-8, with valid escapes.
Rule json_string(Grammar& grammar, const Pattern& pattern);

// The same in Python's single quotes.
Rule single_quoted_string(Grammar& grammar, const Pattern& pattern);

// The pattern's texts as they are, but for those with one of these ASCII characters.
Rule bare_text(Grammar& grammar, const Pattern& pattern, std::string_view excluded);

// The pattern's texts as they are, but for those with the marker. Unless the pattern only limits their length, it also
// leaves out those with the marker's first character.
Rule text_before(Grammar& grammar, const Pattern& pattern, std::string_view marker);

}  // namespace tarn::grammar

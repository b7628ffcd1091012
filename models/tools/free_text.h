#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/strings.h"
#include "models/grammar/grammar.h"

namespace tarn::tools {

// Texts, none of which begins another, each with the rule for all that follows it.
using Triggers = std::map<std::string, grammar::Rule>;

// Any text up to the first trigger, if there is one, and then that trigger's rule. This is what llama.cpp calls a lazy
// grammar, but the search for the triggers is itself part of the grammar, so a trigger may end within a token.
//
// Those `at_start` count only after nothing but the bytes that are `skipped`.
grammar::Rule free_text(grammar::Grammar& grammar, Triggers anywhere, Triggers at_start = {},
                        std::string_view skipped = kWhiteSpace);

}  // namespace tarn::tools

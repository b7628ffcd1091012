#pragma once

#include <string_view>

#include "models/text/tokenizer/vocabulary.h"

namespace tarn {

// Whether models end a text or a turn with a control token of this name.
bool names_end_of_turn(std::string_view text);

// Files often list just one of a model's end tokens. This adds the control tokens that are known by name, after those.
void complete_end_tokens(Vocabulary& vocabulary);

}  // namespace tarn

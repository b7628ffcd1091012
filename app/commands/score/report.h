#pragma once

#include <string>

#include "app/commands/score/scoring.h"
#include "core/ordered_json.h"

namespace tarn {

// A figure that is infinite or undefined is null.
OrderedJson scores_as_json(const ScoredText& text, const TextScores& scores);

std::string scores_as_text(const ScoredText& text, const TextScores& scores);

}  // namespace tarn

#pragma once

#include "models/service/model.h"

namespace tarn {

// Throws unless the two models give the same ids to the same text. Their special tokens and padding may differ, as they
// do within a family, since that costs no more than a rejected draft.
void require_same_vocabulary(const Model& target, const Model& draft);

}  // namespace tarn

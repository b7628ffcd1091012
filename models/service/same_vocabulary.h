#pragma once

#include "models/service/model.h"

// Each throws unless the two models give the same ids to the same text. Their special tokens and padding may differ, as
// they do within a family.
namespace tarn {

// For a draft model, a special token that differs costs no more than a rejected draft.
void require_draft_vocabulary(const Model& target, const Model& draft);

// If either has no tokenizer, all that can be checked is that their vocabularies have the same size.
void require_reference_vocabulary(const Model& model, const Model& reference);

}  // namespace tarn

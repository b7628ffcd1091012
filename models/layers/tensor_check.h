#pragma once

#include "models/checkpoint/checkpoint.h"

namespace tarn {

// Throws unless the tensors are those that the config calls for, in their shapes, and no others.
void check_tensors(const Checkpoint& checkpoint);
void check_mtp_tensors(const Checkpoint& mtp);

}  // namespace tarn

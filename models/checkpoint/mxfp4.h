#pragma once

#include "ops/stored_tensor.h"

// OpenAI's checkpoints have two neighbouring MXFP4 codes in a byte. GGUF has the first half of a block in the low
// nibbles, and the second half in the high ones.
namespace tarn {

// Writes one block as GGUF has it.
void rebuild_mxfp4_block(std::byte scale, const std::byte* neighbours, std::byte* out);

// A view of a tensor without a RowGenerator, whose blocks are GGUF's but for the order of their codes.
StoredTensor with_rebuilt_mxfp4_blocks(const StoredTensor& source);

}  // namespace tarn

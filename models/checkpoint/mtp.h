#pragma once

#include "models/checkpoint/checkpoint.h"

// A multi-token prediction (MTP) layer is held as a checkpoint of its own, with one layer. Its tensors have their GGUF
// names, but as layer 0, where a GGUF numbers it after the model's last. It uses the model's embedding and LM head.
namespace tarn {

// Without tensors as yet. Its layer is like the model's last one with full attention; it throws if there is none.
Checkpoint empty_mtp_checkpoint(const Checkpoint& model);

// "blk.7.attn_q.weight" for layer 7 and "blk.3.attn_q.weight".
std::string in_layer(Index layer, std::string_view name);

// Calls `read_or_check`. A model is whole without the layer, so an error in it only leaves `model.mtp` null.
void drop_mtp_on_error(Checkpoint& model, FunctionRef<void()> read_or_check);

}  // namespace tarn

#pragma once

#include "models/checkpoint/checkpoint.h"
#include "models/text/tokenizer/vocabulary.h"

// What the keys and tensors of a GGUF file mean.
namespace tarn {

// `path` is a whole model, or the first of its shards.
Checkpoint read_gguf_checkpoint(const std::string& path);
Vocabulary read_gguf_vocabulary(const std::string& path);

// StoredTensor::interleaved_rows, for a tensor in a GGUF file.
Index gguf_interleaved_rows(const ModelConfig& config, std::string_view tensor);

// Refuses what the header of a model, or of any one shard, shows that tarn cannot run. The rest of the file may be
// missing. Throws Truncated if some of the header is.
void check_gguf_header(const std::string& path);

// The files of the model that `path` belongs to, going by its name: all of "…-00001-of-00003.gguf", or just itself.
std::vector<std::string> gguf_shards(const std::string& path);

}  // namespace tarn

#pragma once

#include "models/io/gguf/gguf_file.h"
#include "models/text/chat/generation_config.h"
#include "models/text/tokenizer/vocabulary.h"

namespace tarn {

GenerationConfig read_gguf_generation_config(const GgufFile& file, const Vocabulary& vocabulary);

// The inverse, which also writes the ids of the special tokens.
void export_generation_config(const GenerationConfig& config, const Vocabulary& vocabulary, GgufHeader& header);

}  // namespace tarn

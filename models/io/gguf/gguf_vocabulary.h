#pragma once

#include "models/io/gguf/gguf_file.h"
#include "models/text/tokenizer/vocabulary.h"

namespace tarn {

// What the keys under "tokenizer.ggml" mean.
Vocabulary read_gguf_vocabulary(const GgufFile& file);

}  // namespace tarn

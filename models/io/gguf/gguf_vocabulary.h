#pragma once

#include "models/io/gguf/gguf_file.h"
#include "models/text/tokenizer/vocabulary.h"

namespace tarn {

inline constexpr const char* kGgufNfcKey = "tokenizer.ggml.normalizer.nfc";
inline constexpr const char* kGgufPrependSchemeKey = "tokenizer.ggml.metaspace.prepend_scheme";

// What the keys under "tokenizer.ggml" mean.
Vocabulary read_gguf_vocabulary(const GgufFile& file);

}  // namespace tarn

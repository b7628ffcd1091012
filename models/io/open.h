#pragma once

#include "models/checkpoint/checkpoint.h"
#include "models/text/tokenizer/vocabulary.h"

// Opens a model, whether it is a GGUF file or a Hugging Face folder.
namespace tarn {

// Checked, so that loading it can fail only for lack of memory.
Checkpoint open_checkpoint(const std::string& path);

// A folder may lack one, and still score ids.
bool has_vocabulary(const std::string& path);
Vocabulary open_vocabulary(const std::string& path);

// All that a model or an adapter consists of. Its folder may hold other files too.
std::vector<std::string> model_files(const std::string& path);

}  // namespace tarn

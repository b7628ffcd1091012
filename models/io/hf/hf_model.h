#pragma once

#include <filesystem>

#include "models/checkpoint/checkpoint.h"
#include "models/text/chat/generation_config.h"
#include "models/text/tokenizer/vocabulary.h"

// A folder as Hugging Face's transformers saves it.
namespace tarn {

ModelConfig read_hf_config(const std::filesystem::path& folder);
Checkpoint read_hf_checkpoint(const std::filesystem::path& folder);
bool has_hf_vocabulary(const std::filesystem::path& folder);
Vocabulary read_hf_vocabulary(const std::filesystem::path& folder);
GenerationConfig read_hf_generation_config(const std::filesystem::path& folder, const Vocabulary& vocabulary);

}  // namespace tarn

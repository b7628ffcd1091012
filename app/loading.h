#pragma once

#include "app/options.h"
#include "models/io/open.h"
#include "models/text/tokenizer/tokenizer.h"

// From flags to what the commands work with.
namespace tarn {

// With a progress bar for any download.
std::string locate_model(const std::string& name, Need need);

// With its adapters.
Checkpoint load_checkpoint(const std::string& path, const EngineFlags& flags);

std::unique_ptr<Tokenizer> load_tokenizer(const std::string& path);

// These take the first of each list.
RunnerOptions model_options(const EngineFlags& flags);
EngineOptions engine_options(const EngineFlags& flags, const ModelConfig& config);

// --memory-limit, else what is available. A GPU cannot swap, so there it is the lower of the two.
Index memory_limit(const EngineFlags& flags);

// -f, else standard input.
std::string text_path(const TextFlags& flags);

// -p, else that file, byte for byte.
std::string read_text(const TextFlags& flags);

Tokenizer::Controls controls_of(const TextFlags& flags);

// As the flags spell it.
std::string_view kv_type_name(DType type);

}  // namespace tarn

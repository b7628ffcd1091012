#include "models/io/generation_config.h"

#include "models/io/gguf/gguf_generation_config.h"
#include "models/io/gguf/ollama_compat.h"
#include "models/io/hf/hf_model.h"

namespace tarn {

GenerationConfig read_generation_config(const std::string& path, const Vocabulary& vocabulary) {
  return at_place(path, [&] {
    return std::filesystem::is_directory(path) ? read_hf_generation_config(path, vocabulary)
                                               : read_gguf_generation_config(open_in_usual_layout(path), vocabulary);
  });
}

}  // namespace tarn

#pragma once

#include "models/hub/ollama_store.h"
#include "models/text/chat/generation_config.h"

namespace tarn {

// What the layers of one of Ollama's manifests hold.
struct OllamaModel {
  // Throws if a layer that is needed is missing, or if tarn cannot honour one that would change the answers.
  static OllamaModel read(const OllamaManifest& manifest);

  // Puts the system prompt and the parameters over the GGUF's own defaults.
  void apply_to(GenerationConfig& config) const;

  std::string gguf;                   // the path of its blob
  std::vector<std::string> adapters;  // the same
  std::optional<std::string> system_prompt;
  std::map<std::string, double> sampling;  // by tarn's names
  std::vector<std::string> stop;
  std::optional<Index> context;
  std::vector<std::string> unused_parameters;
  std::string chat_format;  // what Ollama has in place of a Jinja template, such as "a Go template"; may be empty
};

}  // namespace tarn

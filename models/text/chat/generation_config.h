#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/basics.h"

namespace tarn {

// A model's own defaults, from generation_config.json and tokenizer_config.json, a GGUF's metadata, or Ollama's layers.
struct GenerationConfig {
  std::optional<std::string> chat_template;
  std::optional<std::string> system_prompt;           // for a conversation that has none of its own
  std::map<std::string, std::string> special_tokens;  // by the names that templates know, such as bos_token
  std::map<std::string, double> sampling;             // by the names in generation_config.json
  std::vector<std::string> stop;                      // for a request that has no stop strings of its own
  std::vector<Token> suppressed_tokens;               // never to be chosen, such as those that stand for images
  std::vector<std::string> ignored_keys;              // those that ask for a way of generating that tarn lacks
};

}  // namespace tarn

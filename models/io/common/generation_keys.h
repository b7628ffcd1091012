#pragma once

#include <array>

#include "models/text/chat/generation_config.h"
#include "models/text/tokenizer/vocabulary.h"

// What the two formats share of a GenerationConfig.
namespace tarn {

struct GenerationKey {
  const char* hf;
  const char* gguf;
};

inline constexpr auto kSpecialTokenKeys = std::to_array<GenerationKey>({{"bos_token", "bos"},
                                                                        {"eos_token", "eos"},
                                                                        {"unk_token", "unknown"},
                                                                        {"sep_token", "seperator"},  // GGUF's spelling
                                                                        {"pad_token", "padding"},
                                                                        {"mask_token", "mask"}});

inline constexpr auto kSamplingKeys = std::to_array<GenerationKey>({{"temperature", "temp"},
                                                                    {"top_k", "top_k"},
                                                                    {"top_p", "top_p"},
                                                                    {"min_p", "min_p"},
                                                                    {"repetition_penalty", "penalty_repeat"}});

// An id that the vocabulary lacks is ignored.
inline void suppress_token(double id, const Vocabulary& vocabulary, GenerationConfig& config) {
  if (id >= 0 && id < static_cast<double>(vocabulary.pieces.size()))
    config.suppressed_tokens.push_back(static_cast<Token>(id));
}

}  // namespace tarn

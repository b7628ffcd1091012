#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "models/text/tokenizer/vocabulary.h"

namespace tarn {

// How a model sets its reasoning apart from its answer.
struct ReasoningTags {
  std::string_view opens;
  std::string_view closes;
  std::string_view to_answer;              // what a model writes to leave its reasoning for its answer
  std::array<std::string_view, 4> tokens;  // that these are spelled with; the first tells a vocabulary that has them

  // In OpenAI's harmony format, an answer is messages. Each has a header that names its channel, and ends with
  // `closes`.
  std::string_view header_closes = {};
  std::string_view next_message_opens = {};
  std::string_view answer_opens = {};

  bool has_headers() const { return !header_closes.empty(); }
};

inline constexpr ReasoningTags kThinkTags = {"<think>", "</think>", "\n</think>", {"<think>", "</think>"}};
inline constexpr ReasoningTags kGemmaTags = {
    "<|channel>thought", "<channel|>", "\n<channel|>", {"<|channel>", "<channel|>"}};
inline constexpr ReasoningTags kMistralTags = {"[THINK]", "[/THINK]", "[/THINK]", {"[THINK]", "[/THINK]"}};
inline constexpr ReasoningTags kHarmonyTags = {.opens = "<|channel|>analysis<|message|>",
                                               .closes = "<|end|>",
                                               .to_answer = "<|end|><|start|>assistant<|channel|>final<|message|>",
                                               .tokens = {"<|channel|>", "<|message|>", "<|end|>", "<|start|>"},
                                               .header_closes = "<|message|>",
                                               .next_message_opens = "<|start|>assistant",
                                               .answer_opens = "<|channel|>final<|message|>"};

// A fine-tune that adds <think> to Mistral's vocabulary means to use it.
inline const ReasoningTags& reasoning_tags_of(const Vocabulary& vocabulary) {
  for (const ReasoningTags* tags : {&kGemmaTags, &kHarmonyTags, &kThinkTags, &kMistralTags}) {
    if (std::ranges::count(vocabulary.pieces, tags->tokens[0], &Vocabulary::Piece::text) > 0) return *tags;
  }
  return kThinkTags;
}

}  // namespace tarn

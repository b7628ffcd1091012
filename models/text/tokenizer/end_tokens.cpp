#include "models/text/tokenizer/end_tokens.h"

#include <array>

#include "core/strings.h"
#include "models/text/tokenizer/reasoning_tags.h"

namespace tarn {
namespace {

constexpr auto kTurnEnds =
    std::to_array<std::string_view>({"</s>", "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>",
                                     "<|im_end|>", "<|end|>", "<eos>", "<end_of_turn>", "<end_of_utterance>", "<turn|>",
                                     "<|tool_response>", "<|return|>", "<|call|>", "<｜end▁of▁sentence｜>"});

// Models of code, such as Qwen's and Granite's, end a file with what pads it or starts the next.
constexpr auto kFileEnds =
    std::to_array<std::string_view>({"<|fim_pad|>", "<|repo_name|>", "<|file_sep|>", "<fim_pad>", "<reponame>"});

}  // namespace

bool names_end_of_turn(std::string_view text) { return contains(kTurnEnds, text); }

void complete_end_tokens(Vocabulary& vocabulary) {
  std::vector<Token>& ends = vocabulary.end_tokens;
  for (Token id = 0; vocabulary.has(id); ++id) {
    const Vocabulary::Piece& piece = vocabulary.pieces[id];
    if (piece.kind != Vocabulary::Kind::kControl) continue;
    if ((names_end_of_turn(piece.text) || contains(kFileEnds, piece.text)) && !contains(ends, id)) ends.push_back(id);
  }
  // "<|end|>" ends Phi's answer, but only the reasoning of gpt-oss.
  const std::string_view closes = reasoning_tags_of(vocabulary).closes;
  std::erase_if(ends, [&](Token id) { return vocabulary.pieces[id].text == closes; });
}

}  // namespace tarn

#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "core/function_ref.h"

namespace tarn {

// A way to cut text into words before byte-level BPE. Only these are accepted, since each pattern is known to match
// in linear time and to mean the same to PCRE2 as to the library that trained the vocabulary.
struct PreTokenizer {
  std::string_view name;  // GGUF's
  std::string_view pattern;
  bool isolates_digits = false;  // before the pattern is applied

  // What a GGUF leaves to the name.
  bool nfc = false;
  bool prefers_whole_words = false;
  bool add_bos = false;
};

// The first is GPT-2's.
std::span<const PreTokenizer> pre_tokenizers();

class WordSplitter {
 public:
  explicit WordSplitter(const PreTokenizer& pre_tokenizer);
  ~WordSplitter();

  // `text` is valid UTF-8. The words cover it.
  void split(std::string_view text, FunctionRef<void(std::string_view)> on_word) const;

 private:
  class Pattern;
  std::unique_ptr<Pattern> digits_;
  std::unique_ptr<Pattern> words_;
};

}  // namespace tarn

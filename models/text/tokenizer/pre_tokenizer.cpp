#include "models/text/tokenizer/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <limits>
#include <string>

#include "core/basics.h"
#include "core/error.h"
#include "core/strings.h"

namespace tarn {
namespace {

// Spelled exactly as in the models' tokenizer.json, which is recognized by them.
constexpr std::string_view kGpt2 = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view kLlama3 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
                                     R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
// The larger vocabulary of LFM2.5 spells Llama 3's pattern in this way.
constexpr std::string_view kLfm25 = R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
                                    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s)";
constexpr std::string_view kQwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
                                    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
                                     R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekken = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
                                     R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
                                     R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kGpt4o =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr auto kPreTokenizers = std::to_array<PreTokenizer>({
    {.name = "gpt-2", .pattern = kGpt2},
    {.name = "granite-docling", .pattern = kGpt2},
    {.name = "smollm", .pattern = kGpt2, .isolates_digits = true},
    {.name = "starcoder", .pattern = kGpt2, .isolates_digits = true},
    {.name = "refact", .pattern = kGpt2, .isolates_digits = true},
    {.name = "llama-bpe", .pattern = kLlama3, .prefers_whole_words = true, .add_bos = true},
    {.name = "llama3", .pattern = kLlama3, .prefers_whole_words = true, .add_bos = true},
    {.name = "llama-v3", .pattern = kLlama3, .prefers_whole_words = true, .add_bos = true},
    {.name = "lfm2", .pattern = kLlama3, .prefers_whole_words = true, .add_bos = true},
    {.name = "lfm2", .pattern = kLfm25, .prefers_whole_words = true, .add_bos = true},
    {.name = "dbrx", .pattern = kLlama3},
    {.name = "smaug-bpe", .pattern = kLlama3},
    {.name = "gpt-4o", .pattern = kGpt4o},
    {.name = "qwen2", .pattern = kQwen2, .nfc = true},
    {.name = "qwen35", .pattern = kQwen35, .nfc = true},
    {.name = "deepseek-r1-qwen", .pattern = kQwen2, .nfc = true},
    {.name = "tekken", .pattern = kTekken, .prefers_whole_words = true, .add_bos = true},
    {.name = "pixtral", .pattern = kTekken, .prefers_whole_words = true, .add_bos = true},
});

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <class T>
Owned<T> own(T* object, void (*release)(T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

// What PCRE2 writes to while it matches. Each thread has its own, and all share the compiled patterns.
struct MatchScratch {
  MatchScratch() {
    // One word may be as long as the text. These patterns repeat only single characters, which takes no stack.
    pcre2_set_match_limit(context.get(), std::numeric_limits<std::uint32_t>::max());
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }

  Owned<pcre2_match_data> match = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Owned<pcre2_match_context> context = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  Owned<pcre2_jit_stack> stack = {pcre2_jit_stack_create(32768, kMiB, nullptr), pcre2_jit_stack_free};
};

}  // namespace

class WordSplitter::Pattern {
 public:
  explicit Pattern(std::string_view pattern) : code_(compile(pattern)) {
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where this fails, matching is merely slower
  }

  // Passes on both the matches and what lies between them.
  void split(std::string_view text, FunctionRef<void(std::string_view)> on_part) const {
    static thread_local const MatchScratch scratch;
    const auto* subject = reinterpret_cast<PCRE2_SPTR>(text.data());
    for (size_t at = 0; at < text.size();) {
      const int result = pcre2_match(code_.get(), subject, text.size(), at, PCRE2_NO_UTF_CHECK, scratch.match.get(),
                                     scratch.context.get());
      if (result == PCRE2_ERROR_NOMATCH) return on_part(text.substr(at));
      if (result < 0)
        throw Error(fmt::format("the text has a word too long to tokenize (PCRE2 error {})", result), "break it up");
      // Copied, since `on_part` may match again.
      const size_t begin = pcre2_get_ovector_pointer(scratch.match.get())[0];
      const size_t end = pcre2_get_ovector_pointer(scratch.match.get())[1];
      if (begin > at) on_part(text.substr(at, begin - at));
      on_part(text.substr(begin, end - begin));
      at = end;
    }
  }

 private:
  static Owned<pcre2_code> compile(std::string_view pattern) {
    // PCRE2's own \s also takes U+180E, which Unicode no longer counts as a space.
    const std::string spaces = R"(\t-\r\x{85}\p{Z})";
    std::string text = replace_all(pattern, R"([^\s)", "[^" + spaces);
    text = replace_all(replace_all(text, R"(\s)", fmt::format("[{}]", spaces)), R"(\S)", fmt::format("[^{}]", spaces));
    int error = 0;
    size_t offset = 0;
    pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), PCRE2_UTF | PCRE2_UCP,
                                     &error, &offset, nullptr);
    if (code == nullptr)
      throw Error(fmt::format("PCRE2 refuses a pre-tokenizer (error {})", error), "install a build of it with Unicode");
    return {code, pcre2_code_free};
  }

  Owned<pcre2_code> code_;
};

std::span<const PreTokenizer> pre_tokenizers() { return kPreTokenizers; }

WordSplitter::WordSplitter(const PreTokenizer& pre_tokenizer)
    : digits_(pre_tokenizer.isolates_digits ? std::make_unique<Pattern>(R"(\p{N})") : nullptr),
      words_(std::make_unique<Pattern>(pre_tokenizer.pattern)) {}

WordSplitter::~WordSplitter() = default;

void WordSplitter::split(std::string_view text, FunctionRef<void(std::string_view)> on_word) const {
  if (!digits_) return words_->split(text, on_word);
  digits_->split(text, [&](std::string_view part) { words_->split(part, on_word); });
}

}  // namespace tarn

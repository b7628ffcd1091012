#include "models/io/gguf/gguf_generation_config.h"

#include <algorithm>
#include <set>

#include "core/log.h"
#include "core/strings.h"
#include "models/io/common/generation_keys.h"

namespace tarn {
namespace {

constexpr const char* kSuppressedTokens = "tokenizer.ggml.suppress_tokens";

// By GGUF's names for them.
std::map<std::string_view, Token> special_ids(const GenerationConfig& config, const Vocabulary& vocabulary) {
  std::map<std::string_view, Token> ids;
  if (vocabulary.bos) ids["bos"] = *vocabulary.bos;
  for (const GenerationKey& name : kSpecialTokenKeys) {
    const auto text = config.special_tokens.find(name.hf);
    if (text == config.special_tokens.end()) continue;
    const auto piece = std::ranges::find(vocabulary.pieces, text->second, &Vocabulary::Piece::text);
    if (piece != vocabulary.pieces.end()) ids.emplace(name.gguf, piece - vocabulary.pieces.begin());
  }
  // llama.cpp reads three end tokens.
  for (const Token end : vocabulary.end_tokens) {
    for (const char* role : {"eos", "eot", "eom"}) {
      if (ids.emplace(role, end).first->second == end) break;
    }
  }
  return ids;
}

// The other keys under general.sampling only tune these, or give the order of the filters.
void note_ignored_sampling(const GgufFile& file, GenerationConfig& config) {
  for (const char* key : {"general.sampling.mirostat", "general.sampling.xtc_probability"}) {
    if (file.real(key).value_or(0) != 0) config.ignored_keys.emplace_back(key);
  }
  // The repeat penalty always looks at the whole context, which is -1 here.
  constexpr const char* kLastTokens = "general.sampling.penalty_last_n";
  const Index last_tokens = file.integer(kLastTokens).value_or(-1);
  if (last_tokens == 0) config.sampling.erase("repetition_penalty");
  const auto penalty = config.sampling.find("repetition_penalty");
  if (last_tokens > 0 && penalty != config.sampling.end() && penalty->second != 1)
    config.ignored_keys.emplace_back(kLastTokens);
}

}  // namespace

GenerationConfig read_gguf_generation_config(const GgufFile& file, const Vocabulary& vocabulary) {
  GenerationConfig config;
  if (const auto source = file.text("tokenizer.chat_template")) config.chat_template = *source;
  for (const GenerationKey& name : kSpecialTokenKeys) {
    const std::optional<Index> id = file.integer(fmt::format("tokenizer.ggml.{}_token_id", name.gguf));
    if (id && vocabulary.has(*id)) config.special_tokens[name.hf] = vocabulary.pieces[*id].text;
  }
  if (vocabulary.bos) config.special_tokens.emplace("bos_token", vocabulary.pieces[*vocabulary.bos].text);
  for (const GenerationKey& name : kSamplingKeys) {
    // Stored as a float. Its shortest decimal form is what the publisher wrote.
    if (const auto value = file.real(fmt::format("general.sampling.{}", name.gguf)))
      config.sampling[name.hf] = number_in<double>(fmt::format("{:.7g}", *value)).value_or(*value);
  }
  note_ignored_sampling(file, config);
  for (const double id : file.numbers(kSuppressedTokens)) suppress_token(id, vocabulary, config);
  return config;
}

void export_generation_config(const GenerationConfig& config, const Vocabulary& vocabulary, GgufHeader& header) {
  if (config.chat_template) header.set("tokenizer.chat_template", *config.chat_template);
  if (!config.suppressed_tokens.empty()) header.set(kSuppressedTokens, config.suppressed_tokens);
  if (std::set(vocabulary.end_tokens.begin(), vocabulary.end_tokens.end()).size() > 3)
    header.set("tokenizer.ggml.eos_token_ids", vocabulary.end_tokens);
  if (!config.stop.empty()) log::warn("GGUF has no key for the model's own stop strings, so they are left out");
  for (const auto& [role, id] : special_ids(config, vocabulary))
    header.set(fmt::format("tokenizer.ggml.{}_token_id", role), static_cast<std::uint32_t>(id));
  for (const GenerationKey& name : kSamplingKeys) {
    const auto found = config.sampling.find(name.hf);
    if (found == config.sampling.end()) continue;
    const std::string key = fmt::format("general.sampling.{}", name.gguf);
    const double value = std::clamp(found->second, -1e9, 1e9);
    key.ends_with("top_k") ? header.set(key, static_cast<std::int32_t>(value))
                           : header.set(key, static_cast<float>(value));
  }
}

}  // namespace tarn

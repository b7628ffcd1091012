#include "models/io/generation_config.h"

#include <algorithm>

#include "core/strings.h"
#include "models/io/common/json_file.h"
#include "models/io/gguf/gguf_file.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;

struct Name {
  const char* in_folder;
  const char* in_gguf;
};

constexpr auto kSpecialTokens = std::to_array<Name>({{"bos_token", "bos"},
                                                     {"eos_token", "eos"},
                                                     {"unk_token", "unknown"},
                                                     {"sep_token", "seperator"},  // GGUF's spelling
                                                     {"pad_token", "padding"},
                                                     {"mask_token", "mask"}});

constexpr auto kSampling = std::to_array<Name>({{"temperature", "temp"},
                                                {"top_k", "top_k"},
                                                {"top_p", "top_p"},
                                                {"min_p", "min_p"},
                                                {"repetition_penalty", "penalty_repeat"}});

constexpr const char* kSuppressed = "tokenizer.ggml.suppress_tokens";

void suppress(double id, const Vocabulary& vocabulary, GenerationConfig& conventions) {
  if (id >= 0 && id < static_cast<double>(vocabulary.pieces.size()))
    conventions.suppressed_tokens.push_back(static_cast<Token>(id));
}

GenerationConfig read_from_gguf(const GgufFile& file, const Vocabulary& vocabulary) {
  GenerationConfig conventions;
  if (const auto source = file.text("tokenizer.chat_template")) conventions.chat_template = *source;
  for (const Name& name : kSpecialTokens) {
    const std::optional<Index> id = file.integer(fmt::format("tokenizer.ggml.{}_token_id", name.in_gguf));
    if (id && vocabulary.has(*id)) conventions.special_tokens[name.in_folder] = vocabulary.pieces[*id].text;
  }
  if (vocabulary.bos) conventions.special_tokens.emplace("bos_token", vocabulary.pieces[*vocabulary.bos].text);
  for (const Name& name : kSampling) {
    // Stored as a float. Its shortest decimal form is what the publisher wrote.
    if (const auto value = file.real(fmt::format("general.sampling.{}", name.in_gguf)))
      conventions.sampling[name.in_folder] = number_in<double>(fmt::format("{:.7g}", *value)).value_or(*value);
  }
  for (const double id : file.numbers(kSuppressed)) suppress(id, vocabulary, conventions);
  return conventions;
}

std::optional<std::string> find_template(const fs::path& folder, const Json& settings) {
  if (const fs::path path = folder / "chat_template.jinja"; fs::exists(path))
    return std::string(MappedFile(path).text());
  for (const Json& place : {member(settings, "chat_template"),
                            member(read_optional_json(folder / "chat_template.json"), "chat_template")}) {
    if (place.is_string()) return place.get<std::string>();
    for (const Json& named : place) {
      if (member(named, "name") == "default") return field<std::string>(named, "template");
    }
  }
  return {};
}

GenerationConfig read_from_folder(const fs::path& folder, const Vocabulary& vocabulary) {
  GenerationConfig conventions;
  const Json settings = read_optional_json(folder / "tokenizer_config.json");
  conventions.chat_template = find_template(folder, settings);
  const Json older_settings = read_optional_json(folder / "special_tokens_map.json");
  for (const Name& name : kSpecialTokens) {
    const Json& token = member(settings.contains(name.in_folder) ? settings : older_settings, name.in_folder);
    const Json& text = token.is_object() ? member(token, "content") : token;
    if (text.is_string()) conventions.special_tokens[name.in_folder] = text.get<std::string>();
  }
  const Json generation = read_optional_json(folder / "generation_config.json");
  for (const Name& name : kSampling) {
    if (member(generation, name.in_folder).is_number())
      conventions.sampling[name.in_folder] = field<double>(generation, name.in_folder);
  }
  if (member(generation, "do_sample") == false) conventions.sampling["temperature"] = 0;
  for (const Json& id : member(generation, "suppress_tokens"))
    suppress(value_as<double>(id, "suppress_tokens"), vocabulary, conventions);
  return conventions;
}

// By GGUF's names for them.
std::map<std::string_view, Token> special_ids(const GenerationConfig& conventions, const Vocabulary& vocabulary) {
  std::map<std::string_view, Token> ids;
  if (vocabulary.bos) ids["bos"] = *vocabulary.bos;
  for (const Name& name : kSpecialTokens) {
    const auto text = conventions.special_tokens.find(name.in_folder);
    if (text == conventions.special_tokens.end()) continue;
    const auto piece = std::ranges::find(vocabulary.pieces, text->second, &Vocabulary::Piece::text);
    if (piece != vocabulary.pieces.end()) ids.emplace(name.in_gguf, piece - vocabulary.pieces.begin());
  }
  // There is room for three end tokens.
  for (const Token end : vocabulary.end_tokens) {
    for (const char* role : {"eos", "eot", "eom"}) {
      if (ids.emplace(role, end).first->second == end) break;
    }
  }
  return ids;
}

}  // namespace

void export_generation_config(const GenerationConfig& conventions, const Vocabulary& vocabulary, GgufHeader& header) {
  if (conventions.chat_template) header.set("tokenizer.chat_template", *conventions.chat_template);
  if (!conventions.suppressed_tokens.empty()) header.set(kSuppressed, conventions.suppressed_tokens);
  for (const auto& [role, id] : special_ids(conventions, vocabulary))
    header.set(fmt::format("tokenizer.ggml.{}_token_id", role), static_cast<std::uint32_t>(id));
  for (const Name& name : kSampling) {
    const auto found = conventions.sampling.find(name.in_folder);
    if (found == conventions.sampling.end()) continue;
    const std::string key = fmt::format("general.sampling.{}", name.in_gguf);
    const double value = std::clamp(found->second, -1e9, 1e9);
    key.ends_with("top_k") ? header.set(key, static_cast<std::int32_t>(value))
                           : header.set(key, static_cast<float>(value));
  }
}

GenerationConfig read_generation_config(const std::string& path, const Vocabulary& vocabulary) {
  return at_place(path, [&] {
    return fs::is_directory(path) ? read_from_folder(path, vocabulary) : read_from_gguf(GgufFile(path), vocabulary);
  });
}

}  // namespace tarn

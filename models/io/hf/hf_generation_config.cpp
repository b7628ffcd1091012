#include "core/os/mapped_file.h"
#include "models/io/common/generation_keys.h"
#include "models/io/common/json_file.h"
#include "models/io/hf/hf_model.h"

namespace tarn {
namespace {

std::optional<std::string> find_template(const std::filesystem::path& folder, const Json& settings) {
  if (const std::filesystem::path path = folder / "chat_template.jinja"; std::filesystem::exists(path))
    return std::string(MappedFile(path).text());
  for (const Json& place : {member(settings, "chat_template"),
                            member(read_optional_json(folder / "chat_template.json"), "chat_template")}) {
    if (place.is_string()) return place.get<std::string>();
    if (member(place, "default").is_string()) return field<std::string>(place, "default");
    for (const Json& named : place) {
      if (member(named, "name") == "default") return field<std::string>(named, "template");
    }
  }
  return {};
}

// The keys with which transformers would choose other tokens than tarn, and the value at which each does nothing.
constexpr auto kUnsupportedGenerationKeys = std::to_array<std::pair<const char*, double>>({
    {"typical_p", 1},
    {"top_h", 0},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"num_beams", 1},
    {"penalty_alpha", 0},
    {"guidance_scale", 1},
    {"no_repeat_ngram_size", 0},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"encoder_repetition_penalty", 1},
    {"encoder_no_repeat_ngram_size", 0},
});

// These do something whenever they have a value.
constexpr auto kUnsupportedGenerationOptions = std::to_array(
    {"bad_words_ids", "force_words_ids", "sequence_bias", "begin_suppress_tokens", "forced_bos_token_id",
     "forced_eos_token_id", "exponential_decay_length_penalty", "dola_layers", "watermarking_config", "token_healing"});

std::vector<std::string> ignored_generation_keys(const Json& generation) {
  std::vector<std::string> keys;
  for (const auto& [key, neutral] : kUnsupportedGenerationKeys) {
    if (!member(generation, key).is_null() && member(generation, key) != neutral) keys.emplace_back(key);
  }
  for (const char* key : kUnsupportedGenerationOptions) {
    if (!member(generation, key).empty() && member(generation, key) != false) keys.emplace_back(key);
  }
  return keys;
}

}  // namespace

GenerationConfig read_hf_generation_config(const std::filesystem::path& folder, const Vocabulary& vocabulary) {
  GenerationConfig config;
  const Json settings = read_optional_json(folder / "tokenizer_config.json");
  config.chat_template = find_template(folder, settings);
  const Json older_settings = read_optional_json(folder / "special_tokens_map.json");
  for (const GenerationKey& name : kSpecialTokenKeys) {
    const Json& token = member(settings.contains(name.hf) ? settings : older_settings, name.hf);
    const Json& text = token.is_object() ? member(token, "content") : token;
    if (text.is_string()) config.special_tokens[name.hf] = text.get<std::string>();
  }
  const Json generation = read_optional_json(folder / "generation_config.json");
  for (const GenerationKey& name : kSamplingKeys) {
    if (member(generation, name.hf).is_number()) config.sampling[name.hf] = field<double>(generation, name.hf);
  }
  if (member(generation, "do_sample") == false) config.sampling["temperature"] = 0;
  for (const Json& id : member(generation, "suppress_tokens"))
    suppress_token(value_as<double>(id, "suppress_tokens"), vocabulary, config);
  // One string or a list: iterating over a single value yields it.
  for (const Json& text : member(generation, "stop_strings"))
    config.stop.push_back(value_as<std::string>(text, "stop_strings"));
  config.ignored_keys = ignored_generation_keys(generation);
  return config;
}

}  // namespace tarn

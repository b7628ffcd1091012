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
    for (const Json& named : place) {
      if (member(named, "name") == "default") return field<std::string>(named, "template");
    }
  }
  return {};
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
  return config;
}

}  // namespace tarn

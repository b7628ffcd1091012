#include "models/hub/hub_files.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <tuple>

#include "core/error.h"
#include "core/strings.h"
#include "models/io/gguf/gguf_model.h"

namespace tarn {
namespace {

// Four bits, then more up to eight, then three. Two bits and one cost so much accuracy that floats come before them. ""
// is a name that gives no type, which usually means floats.
// clang-format off
constexpr auto kTypesByPreference = std::to_array<std::string_view>({
    "q4_k_m", "q4_k", "q4_k_l", "q4_k_xl", "q4_k_s", "iq4_nl", "iq4_xs", "mxfp4", "q4_0", "q4_1", "q4",
    "q5_k_m", "q5_k", "q5_k_s", "q5_k_l", "q5_k_xl", "q5_0", "q5_1", "q5",
    "q6_k", "q6_k_l", "q6_k_xl", "q6", "q8_0", "q8_k_xl", "q8",
    "q3_k_xl", "q3_k_l", "q3_k_m", "q3_k", "iq3_m", "iq3_s", "q3_k_s", "iq3_xs", "iq3_xxs", "q3",
    "bf16", "f16", "fp16", "", "f32", "fp32",
    "q2_k_xl", "q2_k_l", "q2_k", "iq2_m", "q2_k_s", "iq2_s", "iq2_xs", "iq2_xxs", "q2", "iq1_m", "iq1_s"});
// clang-format on

bool looks_like_quant(std::string_view word) {
  const size_t digit = word.find_first_of("0123456789");
  if (digit == std::string_view::npos) return false;
  const std::string letters = ascii_lower(word.substr(0, digit));
  const auto has_bits = [&](const char* bits) { return word.substr(digit).starts_with(bits); };
  if (letters == "i") return has_bits("2_");  // BitNet's I2_S, while "i1" marks an importance matrix
  if (letters == "f") return has_bits("16") || has_bits("32") || has_bits("8_");
  return contains(std::array{"q", "iq", "tq", "fp", "bf", "mxfp", "nvfp"}, letters);
}

// In lower case, or empty. Of several, it is the last quantized one, since any other tells what the file was made from.
std::string type_in_name(const std::string& file) {
  const std::string dashed = replace_all(replace_all(ascii_lower(file), ".", "-"), "/", "-");
  const auto is_float = [](std::string_view name) { return name.starts_with('f') || name.starts_with("bf"); };
  std::string_view type;
  for (std::string_view word : split(dashed, '-')) {
    for (; !word.empty(); word.remove_prefix(contains(word, '_') ? word.find('_') + 1 : word.size())) {
      if (looks_like_quant(word) && (type.empty() || is_float(type) || !is_float(word))) type = word;
    }
  }
  return std::string(type);
}

// The place in kTypesByPreference. Nothing for a type that tarn cannot run.
std::optional<std::ptrdiff_t> rank_of_type(std::string_view type) {
  const auto is_same = [&](std::string_view known) { return type == known || type == replace_all(known, "_", ""); };
  while (std::ranges::none_of(kTypesByPreference, is_same)) {
    // A suffix such as _IMAT or _MOE leaves the type as it is. Those of Q4_0_4_4 and Q4_K_R4 mark other layouts.
    const size_t last = type.rfind('_');
    if (last == std::string_view::npos) return {};
    const std::string_view suffix = type.substr(last + 1);
    if (number_in<int>(suffix.substr(suffix.starts_with('r') ? 1 : 0))) return {};
    type = type.substr(0, last);
  }
  return std::ranges::find_if(kTypesByPreference, is_same) - kTypesByPreference.begin();
}

// Projectors, importance matrices and models that only draft tokens come as GGUF too.
bool is_gguf_model(const std::string& file) {
  const std::string path = ascii_lower(file);
  const std::string name = std::filesystem::path(path).filename();
  const auto begins = [&](const char* prefix) { return name.starts_with(prefix); };
  const auto has = [&](const char* part) { return path.find(part) != std::string::npos; };
  // Beside a type, these words tell how a model was quantized, or what more it holds.
  if ((has("imatrix.gguf") || has("mtp.gguf")) && type_in_name(path).empty()) return false;
  return name.ends_with(".gguf") && !has("mmproj") && !path.starts_with("mtp/") &&
         std::ranges::none_of(std::array{"imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"}, begins);
}

// As a whole word: F16 is not in BF16, nor Q4_K in Q4_K_M.
bool has_quant(const std::string& file, std::string_view quant) {
  const std::string name = replace_all(replace_all(ascii_lower(fmt::format("-{}-", file)), ".", "-"), "/", "-");
  const std::string word = replace_all(ascii_lower(quant), ".", "-");
  return name.find(fmt::format("-{}-", word)) != std::string::npos ||
         name.find(fmt::format("_{}-", word)) != std::string::npos;
}

}  // namespace

bool is_hash(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::vector<std::string> small_files(bool has_tokenizer_json) {
  std::vector<std::string> files = {
      "config.json",         "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
      "chat_template.jinja", "chat_template.json",     "tokenizer.json"};
  if (!has_tokenizer_json) files.emplace_back("tokenizer.model");
  return files;
}

std::vector<std::string> gguf_models(const std::vector<std::string>& files) {
  std::set<std::string> models;
  for (const std::string& file : files) {
    if (is_gguf_model(file)) models.insert(gguf_shards(file).front());
  }
  return {models.begin(), models.end()};
}

std::vector<std::string> rank_ggufs(const std::vector<std::string>& files) {
  // Of two with one type, the shorter name is the plain model, and the longer a variant.
  std::set<std::tuple<std::ptrdiff_t, size_t, std::string>> ranked;
  for (const std::string& model : gguf_models(files)) {
    if (const auto rank = rank_of_type(type_in_name(model))) ranked.emplace(*rank, model.size(), model);
  }
  std::vector<std::string> models;
  models.reserve(ranked.size());
  for (const auto& [rank, length, model] : ranked) models.push_back(model);
  return models;
}

bool has_default_type(const std::string& file) { return rank_of_type(type_in_name(file)) == 0; }

std::vector<std::string> choose_gguf(const std::vector<std::string>& files, std::string_view quant) {
  for (const std::string& model : quant.empty() ? rank_ggufs(files) : gguf_models(files)) {
    if (quant.empty() || has_quant(model, quant)) return gguf_shards(model);
  }
  return {};
}

std::vector<std::string> named_gguf(const std::vector<std::string>& files, const HubName& name) {
  if (name.path.empty()) return choose_gguf(files, name.quant);
  if (ascii_lower(name.path).ends_with(".gguf")) {
    const std::vector<std::string> shards = gguf_shards(name.path);
    const bool is_there = std::ranges::find_first_of(files, shards) != files.end();
    return is_there ? shards : std::vector<std::string>();
  }
  std::vector<std::string> in_folder = files;
  std::erase_if(in_folder, [&](const std::string& file) { return !file.starts_with(name.path + "/"); });
  return choose_gguf(in_folder, "");
}

std::string quant_of(const std::string& model, const std::vector<std::string>& files) {
  const std::string dashed = replace_all(replace_all(model, ".", "-"), "/", "-");
  const std::vector<std::string_view> words = split(dashed, '-');
  const auto picks_model = [&](std::string_view quant) {
    return is_hub_word(quant) && contains(choose_gguf(files, quant), model);
  };
  for (const std::string_view word : words) {
    if (looks_like_quant(word) && picks_model(word)) return std::string(word);
  }
  // Else as much of the name's end as it takes.
  for (auto word = words.rbegin() + 1; word < words.rend(); ++word) {
    std::string ending = replace_all(model.substr(word->data() - dashed.data()), "/", "-");
    if (picks_model(ending)) return ending;
  }
  return "";
}

std::string list_ggufs(const std::vector<std::string>& files) {
  const std::vector<std::string> models = gguf_models(files);
  return models.empty() ? "none" : list_names(models, std::identity{});
}

}  // namespace tarn

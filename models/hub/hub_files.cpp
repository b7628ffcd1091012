#include "models/hub/hub_files.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <set>

#include "core/error.h"
#include "core/strings.h"
#include "models/io/gguf/gguf_model.h"

namespace tarn {
namespace {

bool is_name(std::string_view text) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  return !text.empty() && text.size() <= 96 && text[0] != '.' && std::ranges::all_of(text, fits);
}

// Projectors, importance matrices and models that only draft tokens come as GGUF too.
bool is_gguf_model(const std::string& file) {
  const std::string path = ascii_lower(file);
  const std::string name = std::filesystem::path(path).filename();
  const auto begins = [&](const char* prefix) { return name.starts_with(prefix); };
  return name.ends_with(".gguf") && name.find("mmproj") == std::string::npos && !path.starts_with("mtp/") &&
         std::ranges::none_of(std::array{"imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"}, begins);
}

// As a whole word: F16 is not in BF16, nor Q4_K in Q4_K_M.
bool has_quant(const std::string& file, std::string_view quant) {
  const std::string name = replace_all(replace_all(ascii_lower(fmt::format("-{}-", file)), ".", "-"), "/", "-");
  const std::string word = replace_all(ascii_lower(quant), ".", "-");
  return name.find(fmt::format("-{}-", word)) != std::string::npos ||
         name.find(fmt::format("_{}-", word)) != std::string::npos;
}

bool looks_like_quant(std::string_view word) {
  const size_t digit = word.find_first_of("0123456789");
  return digit != std::string_view::npos &&
         contains(std::array{"q", "iq", "f", "fp", "bf"}, ascii_lower(word.substr(0, digit)));
}

bool has_unsupported_quant(const std::string& file) {
  constexpr std::array kMarks = {"iq1_", "iq2_", "iq3_", "tq1_", "tq2_"};
  return std::ranges::any_of(kMarks,
                             [&](const char* mark) { return ascii_lower(file).find(mark) != std::string::npos; });
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const size_t colon = std::min(text.find(':'), text.size());
  if (slash >= colon) return {};
  HubName name = {std::string(text.substr(0, slash)), std::string(text.substr(slash + 1, colon - slash - 1)),
                  std::string(text.substr(std::min(colon + 1, text.size())))};
  const bool is_file = name.repo.ends_with(".gguf") || name.repo.ends_with(".safetensors");
  if (is_file || !is_name(name.owner) || !is_name(name.repo) || (colon < text.size() && !is_name(name.quant)))
    return {};
  return name;
}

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

std::vector<std::string> choose_gguf(const std::vector<std::string>& files, std::string_view quant) {
  std::vector<std::string> models = gguf_models(files);
  std::vector<std::string_view> wanted = {quant};
  if (quant.empty()) wanted = {"q4_k_m", "q4_0", "q5_k_m", "q6_k", "q8_0"};
  for (const std::string_view choice : wanted) {
    const auto found = std::ranges::find_if(models, [&](const std::string& file) { return has_quant(file, choice); });
    if (found != models.end()) return gguf_shards(*found);
  }
  std::erase_if(models, has_unsupported_quant);
  if (!quant.empty() || models.empty()) return {};
  return gguf_shards(models.front());
}

std::string quant_of(const std::string& model, const std::vector<std::string>& files) {
  const std::string dashed = replace_all(replace_all(model, ".", "-"), "/", "-");
  const std::vector<std::string_view> words = split(dashed, '-');
  const auto picks_model = [&](std::string_view quant) {
    return is_name(quant) && contains(choose_gguf(files, quant), model);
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

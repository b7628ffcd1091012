#pragma once

#include <optional>
#include <string>
#include <vector>

// Names on the hub, and which of a repository's files a model needs.
namespace tarn {

// owner/repo[:QUANT]
struct HubName {
  std::string owner;
  std::string repo;
  std::string quant;

  static std::optional<HubName> parse(std::string_view text);
  std::string id() const { return owner + "/" + repo; }
  std::string text() const { return quant.empty() ? id() : id() + ":" + quant; }
};

// A commit's or a file's. These come from a server or a folder, and become parts of paths.
bool is_hash(std::string_view text);

// What is read from a folder besides its weights, if the repository has it.
std::vector<std::string> small_files(bool has_tokenizer_json);

// The GGUF models that these files are parts of, each by its first shard, in order.
std::vector<std::string> gguf_models(const std::vector<std::string>& files);

// The shards of the GGUF whose name has this quantization in it, or of a sensible one if `quant` is empty. Nothing if
// there is none.
std::vector<std::string> choose_gguf(const std::vector<std::string>& files, std::string_view quant);

// A short `quant` for which choose_gguf() picks `model`. Empty if there is none.
std::string quant_of(const std::string& model, const std::vector<std::string>& files);

// The quantizations on offer, for an error.
std::string list_ggufs(const std::vector<std::string>& files);

}  // namespace tarn

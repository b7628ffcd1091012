#pragma once

#include <string>
#include <vector>

#include "models/hub/hub_name.h"

// Which of a repository's files a model needs.
namespace tarn {

// A commit's or a file's. These come from a server or a folder, and become parts of paths.
bool is_hash(std::string_view text);

// What is read from a folder besides its weights, if the repository has it.
std::vector<std::string> small_files(bool has_tokenizer_json);

// The GGUF models that these files are parts of, each by its first shard, in order.
std::vector<std::string> gguf_models(const std::vector<std::string>& files);

// The same, from the best default to the worst: Q4_K_M, then the types nearest to it. Those that tarn cannot run are
// left out.
std::vector<std::string> rank_ggufs(const std::vector<std::string>& files);

// Whether this file's name gives its type as Q4_K_M.
bool has_default_type(const std::string& file);

// The shards of the GGUF whose name has this quantization in it, or of the best default if `quant` is empty. Nothing if
// there is none.
std::vector<std::string> choose_gguf(const std::vector<std::string>& files, std::string_view quant);

// The same for a name, which may give a path instead.
std::vector<std::string> named_gguf(const std::vector<std::string>& files, const HubName& name);

// A short `quant` for which choose_gguf() picks `model`. Empty if there is none.
std::string quant_of(const std::string& model, const std::vector<std::string>& files);

// The quantizations on offer, for an error.
std::string list_ggufs(const std::vector<std::string>& files);

}  // namespace tarn

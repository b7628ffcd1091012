#include "models/io/open.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/error.h"
#include "models/checkpoint/mtp.h"
#include "models/io/gguf/gguf_model.h"
#include "models/io/hf/hf_model.h"
#include "models/layers/tensor_check.h"

namespace tarn {

Checkpoint open_checkpoint(const std::string& path) {
  return at_place(path, [&] {
    Checkpoint checkpoint = std::filesystem::is_directory(path) ? read_hf_checkpoint(path) : read_gguf_checkpoint(path);
    check_tensors(checkpoint);
    if (checkpoint.mtp) drop_mtp_on_error(checkpoint, [&] { check_mtp_tensors(*checkpoint.mtp); });
    return checkpoint;
  });
}

bool has_vocabulary(const std::string& path) { return !std::filesystem::is_directory(path) || has_hf_vocabulary(path); }

Vocabulary open_vocabulary(const std::string& path) {
  return at_place(path, [&] {
    return std::filesystem::is_directory(path) ? read_hf_vocabulary(path) : read_gguf_vocabulary(path);
  });
}

std::vector<std::string> model_files(const std::string& path) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {".safetensors", ".index.json", "config.json", ".jinja", "chat_template.json", "tokenizer.json",
       "tokenizer.model", "special_tokens_map.json", "added_tokens.json", "vocab.json", "merges.txt"});
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return gguf_shards(path);
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, ignored)) {
    const std::string& file = entry.path().native();
    if (std::ranges::any_of(kEndings, [&](std::string_view ending) { return file.ends_with(ending); }))
      files.push_back(file);
  }
  return files;
}

}  // namespace tarn

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tarn {

// A model on the hub. At most one of `quant` and `path` is set.
struct HubName {
  std::string owner;
  std::string repo;
  std::string quant = {};
  std::string path = {};          // of a GGUF in the repository, or of a folder of them
  bool asks_for_default = false;  // as ":latest" does, which means one model and never the whole repository

  // From owner/repo[:QUANT], or the address of a repository, a folder or a file. Nothing if the text is neither. Throws
  // for an address of a revision other than main.
  static std::optional<HubName> parse(std::string_view text);

  std::string id() const { return owner + "/" + repo; }
  std::string text() const;  // which parse() reads back
  bool names_gguf() const { return !quant.empty() || !path.empty(); }
};

// Whether this can be an owner, a repository or a quantization.
bool is_hub_word(std::string_view text);

}  // namespace tarn

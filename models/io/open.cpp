#include "models/io/open.h"

#include <filesystem>

#include "core/error.h"
#include "models/checkpoint/mtp.h"
#include "models/io/gguf/gguf_model.h"
#include "models/io/hf/hf_model.h"
#include "models/layers/weights.h"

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

}  // namespace tarn

#include "models/io/common/wrong_file.h"

#include "core/strings.h"

namespace tarn {

void refuse_failed_download(const MappedFile& file) {
  if (file.size() == 0) throw Error(At(file.path()), "the file is empty", "download it again");
  std::string start = ascii_lower(file.text().substr(0, 256));
  start.erase(0, start.find_first_not_of("\xEF\xBB\xBF \t\r\n"));
  if (start.starts_with("version https://git-lfs")) {
    throw Error(At(file.path()), "this is a Git LFS pointer, not the file itself",
                "run `git lfs pull`, or name the model as owner/repo", ErrorCode::kNotAModel);
  }
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) {
    throw Error(At(file.path()), "this is an HTML page, not the file itself",
                "download its raw link, or name the model as owner/repo", ErrorCode::kNotAModel);
  }
}

void refuse_overlap(const MappedFile& file, std::vector<std::span<const std::byte>> tensors) {
  std::ranges::sort(tensors, {}, [](auto bytes) { return bytes.data(); });
  if (std::ranges::adjacent_find(tensors, [](auto a, auto b) { return a.data() + a.size() > b.data(); }) !=
      tensors.end())
    throw Error(At(file.path()), "the file is damaged: its tensors overlap", "download it again");
}

void throw_adapter_as_model() {
  throw Error("this is an adapter and not a model", "load its base model, and this as its adapter",
              ErrorCode::kAdapterMismatch);
}

void throw_truncated(const MappedFile& file, std::string_view missing_part) {
  throw Truncated(
      At(file.path()),
      fmt::format("the file is truncated: it ends at byte {}, before the end of {}", file.size(), missing_part),
      "download it again");
}

}  // namespace tarn

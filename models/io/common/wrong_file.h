#pragma once

#include <span>
#include <vector>

#include <string_view>

#include "core/error.h"
#include "core/os/mapped_file.h"

namespace tarn {

class Truncated : public Error {
 public:
  using Error::Error;
};

// Throws if the file is what a failed download leaves in place of the real one: nothing, a Git LFS pointer, or a page.
void refuse_failed_download(const MappedFile& file);

// Throws if any two tensors overlap. Otherwise a small file could ask for any amount of memory, and a damaged one give
// fluent nonsense.
void refuse_overlap(const MappedFile& file, std::vector<std::span<const std::byte>> tensors);

[[noreturn]] void throw_adapter_as_model();

[[noreturn]] void throw_truncated(const MappedFile& file, std::string_view missing_part);

}  // namespace tarn

#include "core/os/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/error.h"
#include "core/os/descriptor.h"

namespace tarn {

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file.is_open() || fstat(file.get(), &status) != 0) {
    throw Error(At(path_), fmt::format("cannot open: {}", describe_errno(errno)), "check the path and its permissions");
  }
  if (!S_ISREG(status.st_mode)) throw Error(At(path_), "not a regular file", "give the path of a file on disk");
  if (status.st_size == 0) return;
  void* mapping = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (mapping == MAP_FAILED) {
    throw Error(At(path_), fmt::format("cannot map: {}", describe_errno(errno)),
                "copy it to a local disk, or raise the memory limit");
  }
  data_ = static_cast<std::byte*>(mapping);
  size_ = status.st_size;
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::release(const std::byte* begin, Index bytes) const {
  // A fault maps the pages around it too, up to a huge page, so release in those units.
  constexpr Index kUnit = 2 * kMiB;
  const Index first = (begin - data_) / kUnit * kUnit;
  const Index last = std::min(round_up(begin - data_ + bytes, kUnit), size_);
  madvise(data_ + first, last - first, MADV_DONTNEED);
}

}  // namespace tarn

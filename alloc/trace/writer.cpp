#include "alloc/trace/writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <iterator>
#include <utility>

#include "alloc/trace/format.h"
#include "core/error.h"
#include "core/os/mapped_file.h"

namespace tarn {
namespace {

constexpr size_t kWriteBufferBytes = 65536;

Error unwritable_trace(const std::string& path, int cause) {
  return {At(path), fmt::format("cannot write: {}", describe_errno(cause)), "give the trace another path",
          ErrorCode::kTraceFile};
}

int create_trace_file(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    const MappedFile old(path);
    if (old.size() > 0 && !without_byte_order_mark(old.text()).starts_with(kTraceSignature)) {
      throw Error(At(path), "the file exists and is not a trace", "remove it, or give the trace another name",
                  ErrorCode::kTraceFile);
    }
  }
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) throw unwritable_trace(path, errno);
  return file;
}

}  // namespace

TraceWriter::TraceWriter(std::string path) : path_(std::move(path)), file_(create_trace_file(path_)) {}

void TraceWriter::on(const MemoryEvent& event) noexcept try {
  const auto out = std::back_inserter(pending_);
  if (!std::exchange(started_, true)) {
    if (ftruncate(file_.get(), 0) != 0 && errno != EINVAL) failure_ = errno;  // a pipe has nothing to cut
    fmt::format_to(out, "{}{}\n{}\n", kTraceSignature, kTraceVersion, kTraceColumns);
  }
  if (event.kind == MemoryEvent::Kind::kTrim) {
    fmt::format_to(out, "trim,,,,{},\n", event.phase);
  } else if (event.kind == MemoryEvent::Kind::kAllocate) {
    numbers_[event.block] = next_number_;
    fmt::format_to(out, "allocate,{},{},{},{},{}\n", next_number_++, name_of(event.pool), event.bytes, event.phase,
                   event.operation);
  } else {
    fmt::format_to(out, "release,{},{},{},{},\n", numbers_[event.block], name_of(event.pool), event.bytes, event.phase);
    numbers_.erase(event.block);
  }
  if (pending_.size() > kWriteBufferBytes) flush();
} catch (const std::exception&) {
  failure_ = ENOMEM;
}

void TraceWriter::finish() {
  flush();
  if (failure_ != 0) throw unwritable_trace(path_, failure_);
}

void TraceWriter::flush() noexcept {
  if (failure_ == 0 && !file_.write_all(pending_)) failure_ = errno;
  pending_.clear();
}

}  // namespace tarn

#pragma once

#include <string>
#include <unordered_map>

#include "alloc/metadata_pool.h"
#include "alloc/watcher.h"
#include "core/os/descriptor.h"

namespace tarn {

// Records each allocation, release and trim in a file.
class TraceWriter final : public Watcher {
 public:
  // Overwrites nothing but an earlier trace, and that only once there is an event.
  explicit TraceWriter(std::string path);
  ~TraceWriter() override { flush(); }

  void on(const MemoryEvent& event) noexcept override;

  // Throws if any of the trace could not be written.
  void finish();

 private:
  // Whole lines only, so that a process which is killed leaves a trace that can be read.
  void flush() noexcept;

  std::string path_;
  Descriptor file_;
  std::string pending_;
  MetadataPool metadata_;
  std::pmr::unordered_map<const void*, Index> numbers_{&metadata_};  // of the live blocks
  Index next_number_ = 0;
  bool started_ = false;
  int failure_ = 0;
};

}  // namespace tarn

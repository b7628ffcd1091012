#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "alloc/watcher.h"
#include "core/os/descriptor.h"

// Allocation traces: a line that names the format and its version, and then CSV. docs/allocators.md describes it.
namespace tarn {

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
  std::unordered_map<const void*, Index> numbers_;  // of the live blocks
  Index next_number_ = 0;
  bool started_ = false;
  int failure_ = 0;
};

// A validated trace: each block is allocated once, and released once after that.
struct Trace {
  struct Step {
    MemoryEvent::Kind kind;
    Pool pool;
    Index block;  // counted from zero, in the order of allocation
    Index bytes;
  };

  std::vector<Step> steps;
  Index blocks = 0;
  Index peak_live_bytes = 0;  // the least that any allocator can reserve
};

// Blocks that are still live at the end of the file are released there.
Trace read_trace(const std::string& path);

}  // namespace tarn

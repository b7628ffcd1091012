#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "alloc/metadata_pool.h"
#include "alloc/watcher.h"
#include "core/os/descriptor.h"

namespace tarn {

struct TraceStep {
  MemoryEvent::Kind kind = MemoryEvent::Kind::kTrim;
  Pool pool = Pool::kTemporaries;
  Index block = 0;  // counted from zero, in the order of allocation
  Index slot = 0;   // a small number that no other live block has
  Index bytes = 0;
  std::string_view phase = {};  // of a constant string
};

struct TraceSummary {
  Index blocks = 0;
  Index peak_live_bytes = 0;  // the least that any allocator can reserve
};

// Reads and validates a trace a line at a time. Its memory depends on how many blocks are live at once, and not on the
// length of the trace, and is not from the C heap.
class TraceReader {
 public:
  explicit TraceReader(std::string path);

  // Nothing at the end of the file.
  std::optional<TraceStep> next();
  // After that, the release of each block that is still live, the youngest first.
  std::optional<TraceStep> next_leftover();
  // After those, starts again. A second reading takes no more memory.
  void rewind();

  const TraceSummary& summary() const { return summary_; }  // of what has been read

 private:
  std::optional<std::string_view> next_line();
  bool refill();
  void check_signature();
  TraceStep parse(std::string_view line);
  TraceStep allocate(Index number, Pool pool, Index bytes);
  TraceStep release(Index number, Pool pool, Index bytes);

  std::string path_;
  Descriptor file_;
  MetadataPool metadata_;
  std::pmr::vector<char> buffer_{&metadata_};
  std::string_view unread_;  // in the buffer
  Index line_number_ = 0;
  std::string_view phase_;

  std::pmr::unordered_map<Index, TraceStep> live_{&metadata_};  // by their numbers in the file
  std::pmr::vector<Index> free_slots_{&metadata_};
  std::pmr::vector<Index> leftovers_{&metadata_};  // their numbers, in order
  Index live_bytes_ = 0;
  TraceSummary summary_;
};

// Reads a whole trace, and throws if anything is wrong with it.
TraceSummary check_trace(const std::string& path);

}  // namespace tarn

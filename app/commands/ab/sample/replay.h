#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "alloc/memory/memory.h"
#include "alloc/trace/reader.h"
#include "core/function_ref.h"

namespace tarn::ab {

struct ReplayResult {
  double seconds;      // without reading the trace, and without what `on_idle` does beside its trim
  std::uint64_t hash;  // of a byte that each block must have kept
};

// Makes a trace's requests again. It reads a batch of steps, and then times them.
class TraceReplay {
 public:
  // Measures the process, calls `trim` once, and measures again.
  using IdleCallback = FunctionRef<void(FunctionRef<void()> trim)>;

  // Takes and touches all the memory that the replay itself needs, so that a baseline RSS can be measured afterwards.
  explicit TraceReplay(const std::string& path);

  // Gives `memory` the trace's phases, and calls `on_idle` at each trim of the phase "idle". A trace with no such trim
  // gets one call at its end, before the blocks that are still live are released; that trim is not timed.
  ReplayResult run(Memory& memory, IdleCallback on_idle);

 private:
  using NextStep = std::optional<TraceStep> (TraceReader::*)();

  bool read_batch(NextStep next);
  template <class Marks>
  ReplayResult run_with(Marks marks, Memory& memory, IdleCallback on_idle);

  TraceReader reader_;
  Index block_count_ = 0;
  MetadataPool metadata_;
  std::pmr::vector<TraceStep> batch_{&metadata_};
  std::pmr::vector<unsigned char*> blocks_{&metadata_};  // by slot
};

}  // namespace tarn::ab

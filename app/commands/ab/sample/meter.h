#pragma once

#include "alloc/memory/memory.h"
#include "app/commands/ab/sample/measurements.h"
#include "core/function_ref.h"
#include "core/os/machine.h"
#include "core/units.h"

namespace tarn::ab {

// Measures a process's memory while it runs a workload. As a watcher of that memory, it also records a Profile.
class MemoryMeter final : public Watcher {
 public:
  // Once the model has loaded.
  void start(Memory& memory);

  // For when there is no work: measures, calls `trim`, and measures again. The last such call counts.
  void measure_idle(FunctionRef<void()> trim);
  // Starts a new stretch of the timeline, for a change that no event shows.
  void mark();

  // Adds all that it has measured.
  void finish(Sample& sample);

  void on(const MemoryEvent& event) noexcept override;

 private:
  Footprint footprint(ResidentSet resident, Index live_bytes) const;
  Footprint footprint_now() const;
  void add_to_timeline(const TimelinePoint& point);
  void add_to_phase(const MemoryEvent& event);
  void count_page_faults();

  Memory* memory_ = nullptr;
  Index other_bytes_ = 0;  // of the anonymous RSS: the weights, and the program's own
  std::optional<Footprint> idle_;
  std::optional<Footprint> trimmed_;

  Profile profile_;
  Stopwatch clock_;
  double stretch_seconds_ = 1e-4;
  double next_reading_ = 0;
  ResidentSet resident_ = {};  // at the last reading
  size_t phase_ = 0;           // of the last event, in profile_.phases
  Index counted_faults_ = 0;
};

}  // namespace tarn::ab

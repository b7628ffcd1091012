#include "app/commands/ab/sample/meter.h"

#include "app/terminal/usage_report.h"

namespace tarn::ab {
namespace {

// The stretches double in length whenever there are this many.
constexpr size_t kMaxStretches = 400;
// Asking the kernel for the RSS takes as long as hundreds of allocations.
constexpr double kReadingsPerStretch = 8;

Footprint peaks_of(const Footprint& a, const Footprint& b) {
  return {std::max(a.rss_bytes, b.rss_bytes), std::max(a.live_bytes, b.live_bytes),
          std::max(a.held_bytes, b.held_bytes)};
}

}  // namespace

void MemoryMeter::start(Memory& memory) {
  profile_.timeline.reserve(kMaxStretches + 1);
  memory.trim();  // or whatever loading left in the heap would spare some allocators their page faults
  memory.reset_counts();
  reset_peak_rss();
  other_bytes_ = resident_set().anonymous_bytes - memory.usage().requested.live_bytes;
  memory_ = &memory;
  clock_ = {};
  counted_faults_ = page_faults();
  mark();
}

void MemoryMeter::measure_idle(FunctionRef<void()> trim) {
  idle_ = footprint_now();
  trim();
  trimmed_ = footprint_now();
}

void MemoryMeter::mark() {
  resident_ = resident_set();
  add_to_timeline({clock_.seconds(), footprint(resident_, memory_->usage().requested.live_bytes)});
}

void MemoryMeter::finish(Sample& sample) {
  count_page_faults();
  mark();
  // The kernel keeps no peak of the anonymous pages alone, but the others are code and weights, which stay.
  ResidentSet peak = resident_set();
  const Index file_bytes = peak.bytes - peak.anonymous_bytes;
  peak.bytes = std::max(peak_rss_bytes(), idle_ ? idle_->rss_bytes : 0);
  peak.anonymous_bytes = peak.bytes - file_bytes;

  sample.peak = footprint(peak, memory_->usage().requested.peak_bytes);
  sample.idle = idle_;
  sample.trimmed = trimmed_;
  sample.counts = usage_json(*memory_);
  sample.counts["peak_rss_bytes"] = peak.bytes;
  sample.profile = std::move(profile_);
  memory_ = nullptr;
}

void MemoryMeter::on(const MemoryEvent& event) noexcept {
  if (memory_ == nullptr) return;
  add_to_phase(event);
  const double now = clock_.seconds();
  if (now >= next_reading_ || event.kind == MemoryEvent::Kind::kTrim) {
    resident_ = resident_set();
    next_reading_ = now + stretch_seconds_ / kReadingsPerStretch;
  }
  add_to_timeline({now, footprint(resident_, event.live_bytes)});
}

Footprint MemoryMeter::footprint(ResidentSet resident, Index live_bytes) const {
  Footprint footprint = {resident.bytes, live_bytes};
  if (memory_->device().is_host()) footprint.held_bytes = std::max<Index>(resident.anonymous_bytes - other_bytes_, 0);
  return footprint;
}

Footprint MemoryMeter::footprint_now() const {
  return footprint(resident_set(), memory_->usage().requested.live_bytes);
}

void MemoryMeter::add_to_timeline(const TimelinePoint& point) {
  std::vector<TimelinePoint>& points = profile_.timeline;
  const auto merge = [&](TimelinePoint& stretch, const TimelinePoint& next) {
    if (next.seconds >= stretch.seconds + stretch_seconds_) return false;
    stretch.memory = peaks_of(stretch.memory, next.memory);
    return true;
  };
  if (points.empty() || !merge(points.back(), point)) points.push_back(point);
  while (points.size() > kMaxStretches) {
    stretch_seconds_ *= 2;
    size_t last = 0;
    for (size_t i = 1; i < points.size(); ++i) {
      if (!merge(points[last], points[i])) points[++last] = points[i];
    }
    points.resize(last + 1);
  }
}

void MemoryMeter::add_to_phase(const MemoryEvent& event) {
  std::vector<PhaseCost>& phases = profile_.phases;
  if (phases.empty() || phases[phase_].phase != event.phase) {
    count_page_faults();
    phase_ = std::ranges::find(phases, event.phase, &PhaseCost::phase) - phases.begin();
    if (phase_ == phases.size()) phases.push_back({std::string(event.phase)});
  }
  PhaseCost& cost = phases[phase_];
  ++cost.calls;
  cost.allocator_seconds += event.seconds;
  cost.longest_call_seconds = std::max(cost.longest_call_seconds, event.seconds);
}

// Every step starts with an allocation, so the faults since the last change of phase belong to the phase that ends.
void MemoryMeter::count_page_faults() {
  if (profile_.phases.empty()) return;
  const Index faults = page_faults();
  profile_.phases[phase_].page_faults += faults - std::exchange(counted_faults_, faults);
}

}  // namespace tarn::ab

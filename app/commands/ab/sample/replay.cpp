#include "app/commands/ab/sample/replay.h"

#include <algorithm>
#include <array>
#include <span>

#include "app/commands/ab/sample/measurements.h"
#include "core/hash/checksum.h"
#include "core/tensor.h"
#include "core/units.h"

namespace tarn::ab {
namespace {

// Enough that reading the clock costs nothing, and few enough to stay in the L2 cache.
constexpr size_t kStepsInBatch = 2048;

// Marks each page of a block, and so touches it as the engine would.
class HostMarks {
 public:
  static void write(const TraceStep& step, unsigned char* block) {
    constexpr Index kPage = 4096;
    for (Index at = 0; at < step.bytes; at += kPage) block[at] = static_cast<unsigned char>(step.block);
  }
  void read(const TraceStep& step, const unsigned char* block) {
    if (step.bytes > 0) hash_ = extend_hash(hash_, block[0]);
  }
  std::uint64_t hash() const { return hash_; }

 private:
  std::uint64_t hash_ = 0;
};

// A GPU has no pages to touch. Copies of each block's mark, in and out, keep the stream busy as kernels would. They go
// to a ring buffer, which is hashed each time round.
class GpuMarks {
 public:
  GpuMarks(Device& gpu, Index blocks)
      : gpu_(gpu), on_host_(std::min(blocks + 1, kMiB)), ring_(gpu.heap(), 1, std::ssize(on_host_)) {
    gpu_.write(on_host_, ring_.data());
  }

  void write(const TraceStep& step, unsigned char* block) {
    if (step.block > 0 && place_of(step) == 0) hash();
    gpu_.write(std::array{static_cast<std::byte>(step.block)}, block);
  }
  void read(const TraceStep& step, const unsigned char* block) { gpu_.copy(block, 1, ring_.data() + place_of(step)); }
  std::uint64_t hash() {
    gpu_.read(ring_.data(), on_host_);
    return checksum_.add_all(std::span(on_host_)).value();
  }

 private:
  Index place_of(const TraceStep& step) const { return step.block % std::ssize(on_host_); }

  Device& gpu_;
  std::vector<std::byte> on_host_;
  Buffer<std::byte> ring_;
  Checksum checksum_;
};

}  // namespace

// Reading the trace once grows each table to its full size.
TraceReplay::TraceReplay(const std::string& path) : reader_(path) {
  batch_.reserve(kStepsInBatch);
  while (read_batch(&TraceReader::next)) {
  }
  while (read_batch(&TraceReader::next_leftover)) {
  }
  block_count_ = reader_.summary().blocks;
}

ReplayResult TraceReplay::run(Memory& memory, IdleCallback on_idle) {
  reader_.rewind();
  Device& device = memory.device();
  return device.is_host() ? run_with(HostMarks(), memory, on_idle)
                          : run_with(GpuMarks(device, block_count_), memory, on_idle);
}

bool TraceReplay::read_batch(NextStep next) {
  batch_.clear();
  while (batch_.size() < kStepsInBatch) {
    const std::optional<TraceStep> step = (reader_.*next)();
    if (!step) break;
    if (step->slot >= std::ssize(blocks_)) blocks_.resize(step->slot + 1);
    batch_.push_back(*step);
  }
  return !batch_.empty();
}

template <class Marks>
ReplayResult TraceReplay::run_with(Marks marks, Memory& memory, IdleCallback on_idle) {
  double seconds = 0;
  Stopwatch clock;
  const auto untimed = [&](const auto& work) {
    seconds += clock.seconds();
    work();
    clock = {};
  };
  const auto timed_trim = [&] {
    const Stopwatch trim_clock;
    memory.trim();
    seconds += trim_clock.seconds();
  };
  bool has_idled = false;
  std::string_view phase;
  const auto take = [&](const TraceStep& step) {
    if (step.phase.data() != phase.data()) untimed([&] { memory.set_phase(phase = step.phase); });
    if (step.kind == MemoryEvent::Kind::kAllocate) {
      blocks_[step.slot] = static_cast<unsigned char*>(memory.pool(step.pool).allocate(step.bytes, kCacheLine));
      marks.write(step, blocks_[step.slot]);
    } else if (step.kind == MemoryEvent::Kind::kRelease) {
      marks.read(step, blocks_[step.slot]);
      memory.pool(step.pool).deallocate(blocks_[step.slot], step.bytes, kCacheLine);
    } else if (phase == "idle") {
      untimed([&] { on_idle(timed_trim); });
      has_idled = true;
    } else {
      memory.trim();
    }
  };
  const auto take_all = [&](NextStep next) {
    do {
      untimed([&] { read_batch(next); });
      for (const TraceStep& step : batch_) take(step);
    } while (!batch_.empty());
  };

  take_all(&TraceReader::next);
  if (!has_idled) untimed([&] { on_idle([&] { memory.trim(); }); });
  take_all(&TraceReader::next_leftover);
  const std::uint64_t hash = marks.hash();
  return {seconds + clock.seconds(), hash};
}

}  // namespace tarn::ab

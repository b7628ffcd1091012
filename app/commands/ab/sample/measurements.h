#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "app/commands/ab/sample/block_map.h"
#include "core/ordered_json.h"

// What one sample reports to the comparison. What an older build of tarn did not measure stays empty.
namespace tarn::ab {

// A process's memory at one moment.
struct Footprint {
  Index rss_bytes = 0;
  Index live_bytes = 0;  // temporaries and KV cache, without the weights
  // What the process holds for those: the growth of its anonymous RSS since the model was loaded, plus what was live
  // then. It comes from the kernel, and so means the same for every allocator. A GPU's memory is not in the RSS.
  std::optional<Index> held_bytes = {};

  std::optional<double> fragmentation() const {
    if (!held_bytes || live_bytes == 0) return {};
    return static_cast<double>(*held_bytes) / static_cast<double>(live_bytes);
  }
};

// Each figure is the peak of the stretch that starts here.
struct TimelinePoint {
  double seconds = 0;
  Footprint memory = {};
};

struct PhaseCost {
  std::string phase;  // prefill, decode, mixed or idle
  Index calls = 0;    // to allocate, release and trim
  double allocator_seconds = 0;
  double longest_call_seconds = 0;
  Index page_faults = 0;
};

// What only an untimed sample records, since recording it takes time.
struct Profile {
  std::vector<TimelinePoint> timeline = {};
  std::vector<PhaseCost> phases = {};
};

// Adds to a Sample's hash. Other builds of tarn hash the same way, and so can be compared.
inline std::uint64_t extend_hash(std::uint64_t hash, std::uint64_t value) { return hash * 0x100000001B3U + value; }

struct Sample {
  double seconds = 0;
  std::uint64_t hash = 0;   // of the outputs
  OrderedJson counts = {};  // as `run --json` has them, and peak_rss_bytes
  std::vector<double> first_token_seconds = {};
  std::vector<double> token_seconds = {};  // from each token of a request to its next
  std::optional<Footprint> peak = {};      // each figure's own
  std::optional<Footprint> idle = {};      // when the work last ran out
  std::optional<Footprint> trimmed = {};   // after the trim that followed
  Profile profile = {};
  BlockMap block_map = {};

  // One line.
  std::string serialize() const;
  // From all that a sample printed. Nothing if that has no result.
  static std::optional<Sample> parse(std::string_view output);
};

using Latencies = std::vector<double> Sample::*;  // to the first token, or between tokens

}  // namespace tarn::ab

#pragma once

#include "app/commands/ab/analysis/metric.h"
#include "app/commands/ab/sample/measurements.h"

namespace tarn::ab {

// The settings that may change a result's bits, each with its name for people. Every arm lists the same ones.
using Numerics = std::vector<std::pair<std::string, std::string>>;

// Percentiles of a typical round, in seconds, each with a 95% interval.
struct Latency {
  Estimate p50;
  Estimate p90;
  Estimate p99;
  Estimate max;
};

// An arm of the experiment: one setting, its samples, and their statistics.
struct Arm {
  std::string name;   // as it was given: an allocator, or flags
  std::string label;  // for people: never empty, and unlike the others'
  std::string allocator = {};
  std::vector<std::string> flags = {};  // of the engine and the drafts, the shared ones too
  Numerics numerics = {};
  std::string failure = {};                // once a sample has failed, the arm takes no more part
  std::vector<Sample> samples = {};        // one for each round
  std::vector<std::uint64_t> hashes = {};  // of the untimed samples too
  Profile profile = {};
  BlockMap block_map = {};

  std::array<std::optional<Difference>, kMetrics.size()> differences = {};
  bool is_faulty = false;  // its outputs are not those of most samples that must give the same bits

  bool failed() const { return !failure.empty(); }

  // One for each round, or none if the workload or the build does not measure it.
  std::vector<double> values(Metric metric) const;
  // For people: a percentile as its Latency has it, and otherwise the median.
  double typical(Metric metric) const;
  // Nothing if this arm or the baseline has no values.
  const std::optional<Difference>& difference(Metric metric) const { return differences[static_cast<size_t>(metric)]; }

  std::optional<Latency> first_token_latency() const;
  std::optional<Latency> token_latency() const;

  // The median of each figure, at the moment that is named, such as &Sample::idle.
  std::optional<Footprint> footprint(std::optional<Footprint> Sample::*moment) const;

  // Those of the sample with the median number of page faults.
  const OrderedJson& typical_counts() const;
  Index count(const char* key) const { return typical_counts()[key].get<Index>(); }
  // At the peak. Nothing for an allocator whose reserve tarn cannot see, such as a malloc.
  std::optional<Index> reserved_bytes() const;

  // The profile's phases together.
  PhaseCost total_cost() const;
};

}  // namespace tarn::ab

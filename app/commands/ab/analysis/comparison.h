#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "app/terminal/streams.h"
#include "core/statistics.h"

namespace tarn::ab {

// One allocator's samples, and what they come to.
struct Arm {
  std::string allocator;
  std::string failure = {};  // once a sample has failed, the arm takes no more part
  std::vector<double> seconds = {};
  std::vector<OrderedJson> counts = {};
  std::vector<std::uint64_t> hashes = {};
  std::vector<std::array<double, 3>> timeline = {};  // seconds, live bytes, reserved bytes

  Estimate ratio = {1, 1, 1};  // of its time to the baseline's
  std::string_view verdict = "failed";
  bool same_outputs = true;

  bool failed() const { return !failure.empty(); }
  // Those of the sample with the median number of page faults.
  const OrderedJson& typical_counts() const;
  Index count(const char* name) const { return typical_counts()[name].get<Index>(); }
};

struct Comparison {
  std::string workload;
  std::string subject;  // for people: what was run
  Index rounds = 0;
  std::optional<Index> lower_bound;  // of a replay
  std::vector<Arm> arms;
  std::optional<std::string> why_no_cuda_pool;  // among the default arms

  // Compares each arm with the first that did not fail.
  void judge();

  const Arm* baseline() const;
  bool outputs_identical() const;

  // One plain sentence.
  std::string conclusion() const;
};

}  // namespace tarn::ab

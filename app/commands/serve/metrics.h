#pragma once

#include <map>
#include <mutex>

#include "models/service/service.h"

namespace tarn::serve {

// What GET /metrics reports. Any thread may use it.
class Metrics {
 public:
  enum class Latency { kFirstToken, kNextToken, kRequest };

  void count_response(int status);
  void count_cancellation();
  void count_prompt(Index tokens, Index cached);
  void observe(Latency latency, double seconds);

  // On the engine thread, between steps.
  void sample(const Service& service);

  // In Prometheus's text format.
  std::string text() const;

 private:
  static constexpr auto kBucketSeconds =
      std::to_array({0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0});

  struct Histogram {
    std::string text(std::string_view name, std::string_view help) const;

    std::array<Index, kBucketSeconds.size()> at_most = {};
    Index count = 0;
    double sum = 0;
  };

  struct EngineSample {
    EngineLoad load;
    Index kv_bytes;
    Index max_kv_bytes;
    Index weights_bytes;
    DiskCacheCounts disk;
    DraftCounts drafts;
    std::array<Usage, kPools.size()> pools;
  };

  const Histogram& histogram(Latency latency) const { return latencies_[static_cast<size_t>(latency)]; }
  std::string request_text() const;
  std::string engine_text() const;
  std::string allocator_text() const;

  mutable std::mutex mutex_;
  std::map<int, Index> responses_;  // by status
  Index cancellations_ = 0;
  Index prompt_tokens_ = 0;
  Index cached_tokens_ = 0;
  std::array<Histogram, 3> latencies_;
  EngineSample engine_ = {};
};

}  // namespace tarn::serve

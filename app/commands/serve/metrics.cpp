#include "app/commands/serve/metrics.h"

#include "core/os/machine.h"

namespace tarn::serve {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP tarn_{0} {2}\n# TYPE tarn_{0} {1}\n", name, type, help);
}

// By Prometheus's convention, a counter's name ends in _total.
std::string heading(std::string_view name, std::string_view help) {
  return heading(name, name.ends_with("_total") ? "counter" : "gauge", help);
}

std::string metric(std::string_view name, Index value, std::string_view help) {
  return heading(name, help) + fmt::format("tarn_{} {}\n", name, value);
}

}  // namespace

void Metrics::count_response(int status) {
  const std::scoped_lock lock(mutex_);
  ++responses_[status];
}

void Metrics::count_cancellation() {
  const std::scoped_lock lock(mutex_);
  ++cancellations_;
}

void Metrics::count_prompt(Index tokens, Index cached) {
  const std::scoped_lock lock(mutex_);
  prompt_tokens_ += tokens;
  cached_tokens_ += cached;
}

void Metrics::observe(Latency latency, double seconds) {
  const std::scoped_lock lock(mutex_);
  Histogram& counts = latencies_[static_cast<size_t>(latency)];
  for (size_t i = 0; i < kBucketSeconds.size(); ++i) counts.at_most[i] += seconds <= kBucketSeconds[i] ? 1 : 0;
  ++counts.count;
  counts.sum += seconds;
}

void Metrics::sample(const Service& service) {
  const Engine& engine = service.engine();
  const Memory& memory = service.runner().memory();
  EngineSample now = {.load = engine.load(),
                      .kv_bytes = engine.kv_bytes(),
                      .max_kv_bytes = service.kv_cache_max_bytes(),
                      .weights_bytes = memory.weights_bytes(),
                      .disk = service.disk_cache_counts(),
                      .drafts = engine.draft_counts(),
                      .pools = {}};
  std::ranges::transform(kPools, now.pools.begin(), [&](Pool pool) { return memory.counts(pool); });
  const std::scoped_lock lock(mutex_);
  engine_ = now;
}

std::string Metrics::text() const {
  const std::string rss = metric("rss_bytes", current_rss_bytes(), "The resident set of the process.");
  const std::scoped_lock lock(mutex_);
  return request_text() + engine_text() + allocator_text() + rss;
}

std::string Metrics::Histogram::text(std::string_view name, std::string_view help) const {
  std::string lines = heading(name, "histogram", help);
  for (size_t i = 0; i < kBucketSeconds.size(); ++i)
    lines += fmt::format("tarn_{}_bucket{{le=\"{}\"}} {}\n", name, kBucketSeconds[i], at_most[i]);
  return lines +
         fmt::format("tarn_{0}_bucket{{le=\"+Inf\"}} {1}\ntarn_{0}_sum {2}\ntarn_{0}_count {1}\n", name, count, sum);
}

std::string Metrics::request_text() const {
  using enum Latency;
  std::string lines = heading("responses_total", "Responses, by their HTTP status.");
  for (const auto& [status, count] : responses_)
    lines += fmt::format("tarn_responses_total{{status=\"{}\"}} {}\n", status, count);
  const Index generated = histogram(kFirstToken).count + histogram(kNextToken).count;
  return lines + metric("cancellations_total", cancellations_, "Requests whose client left or stopped reading.") +
         metric("prompt_tokens_total", prompt_tokens_, "Prompt tokens of finished sequences.") +
         metric("cached_prompt_tokens_total", cached_tokens_, "Those of them that the prefix cache had.") +
         metric("generated_tokens_total", generated, "Tokens sampled.") +
         histogram(kFirstToken).text("time_to_first_token_seconds", "From a request's arrival to a first token.") +
         histogram(kNextToken).text("inter_token_seconds", "Between two tokens of a sequence.") +
         histogram(kRequest).text("request_seconds", "From a request's arrival to its last token.");
}

std::string Metrics::engine_text() const {
  return metric("sequences_running", engine_.load.running, "Sequences in prefill or decode.") +
         metric("sequences_waiting", engine_.load.waiting, "Sequences in the queue.") +
         metric("preemptions_total", engine_.load.preemptions, "Sequences put back for lack of KV blocks.") +
         metric("drafted_tokens_total", engine_.drafts.drafted, "Tokens drafted by speculative decoding.") +
         metric("accepted_tokens_total", engine_.drafts.accepted, "Those of them that were accepted.") +
         metric("weights_bytes", engine_.weights_bytes, "The weights in memory.") +
         metric("kv_cache_bytes", engine_.kv_bytes, "The KV cache, with the prefix cache.") +
         metric("kv_cache_max_bytes", engine_.max_kv_bytes, "What it may grow to.") +
         metric("disk_cache_bytes", engine_.disk.bytes, "The prefix cache on disk.") +
         metric("disk_cache_read_tokens_total", engine_.disk.tokens_read, "Tokens read from it.") +
         metric("disk_cache_written_tokens_total", engine_.disk.tokens_written, "Tokens written to it.");
}

std::string Metrics::allocator_text() const {
  const auto by_pool = [this](std::string_view name, Tally Usage::*tally, Index Tally::*figure, std::string_view help) {
    std::string lines = heading(name, help);
    for (size_t i = 0; i < kPools.size(); ++i)
      lines += fmt::format("tarn_{}{{pool=\"{}\"}} {}\n", name, name_of(kPools[i]), engine_.pools[i].*tally.*figure);
    return lines;
  };
  return by_pool("allocator_calls_total", &Usage::requested, &Tally::calls, "Allocations.") +
         by_pool("allocator_upstream_calls_total", &Usage::reserved, &Tally::calls, "Those that went to the system.") +
         by_pool("allocator_live_bytes", &Usage::requested, &Tally::live_bytes, "Bytes in use.") +
         by_pool("allocator_reserved_bytes", &Usage::reserved, &Tally::live_bytes, "Bytes held from the system.");
}

}  // namespace tarn::serve

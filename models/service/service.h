#pragma once

#include <list>
#include <map>

#include "models/runtime/cache/disk_cache.h"
#include "models/service/active_request.h"
#include "models/service/memory_plan.h"
#include "models/service/model.h"
#include "models/service/request_handle.h"

namespace tarn {

// A model with its weights loaded, serving requests: the counterpart of vLLM's LLMEngine. It prints nothing, handles no
// signals, and knows no API's JSON.
//
// One thread, the engine thread, makes it, calls step() and destroys it; the allocators and the KV cache are its alone.
// Other threads may call submit() and engine_options(), and use their handles. A command with one thread plays both
// parts. Requests that are under way when it is destroyed end as cancelled.
class Service {
 public:
  // Plans the memory and loads the weights; if they cannot fit, it throws first. The model must outlive it.
  Service(const Model& model, const LoadOptions& options);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  // For any thread, since it only queues the request. Requests with the same reader share the limit on unread events.
  RequestHandle submit(PreparedRequest request, std::shared_ptr<EventReader> reader = std::make_shared<EventReader>());

  // Takes in submissions and cancellations, runs one forward pass, and queues its events. With no request, it waits up
  // to `wait` for one. Returns whether there was a pass to run, or a prompt to read from disk.
  //
  // A fault of one request fails that one alone. If the forward pass throws, for lack of memory or from
  // `between_layers`, nothing is lost: the next step takes up from the last event. If the heap itself runs out, the
  // requests that it fails end as cancelled.
  bool step(
      std::chrono::milliseconds wait = {}, FunctionRef<void()> between_layers = [] {});

  // Fails the request that started last, if there is one. After step() has thrown, this keeps it from failing for ever.
  void fail_newest(const Error& error);

  // Returns once the disk cache, if there is one, has all that has been computed. Otherwise it is written during steps.
  void flush();

  // Gives back the memory that no request needs. Call it before waiting for a user.
  void trim();

  // As the memory limit has left them.
  const EngineOptions& engine_options() const { return engine_options_; }

  // What Engine::kv_bytes() reaches once the prefix cache has filled, or less if prompts leave few windows or states.
  Index kv_cache_max_bytes() const { return kv_cache_max_bytes_; }
  DiskCacheCounts disk_cache_counts() const { return disk_cache_ ? disk_cache_->counts() : DiskCacheCounts(); }

  // For measurements that need raw logits. Step the engine itself only while no request is under way.
  Engine& engine() { return engine_; }
  const Engine& engine() const { return engine_; }
  const ModelRunner& runner() const { return runner_; }
  Engine* reference_engine() { return reference_engine_ ? &*reference_engine_ : nullptr; }  // LoadOptions::reference
  const ModelRunner& reference_runner() const { return reference_runner_ ? *reference_runner_ : runner_; }

 private:
  struct Submission {
    EngineRequest for_engine;
    ActiveRequest active;
  };

  struct Started {
    ActiveRequest request;
    Index max_unread_events;
    AdapterSet adapters;
    std::vector<Token> tokens;  // so far, if there is a disk cache to save them to
    DiskCache::Restoration restoration;
  };

  Service(const Checkpoint& checkpoint, const MemoryPlan& plan);

  std::unique_ptr<Proposer> load_proposer(const Checkpoint& checkpoint, const LoadOptions& options);
  std::list<Submission> take_submissions(std::chrono::milliseconds wait);
  void start(Submission& submission);
  void restore_prompts(DiskCache& disk_cache);
  void drop_abandoned();
  void on_token(const TokenEvent& token);
  void on_layer(const Batch& batch, double share_done);
  ActiveRequest remove(RequestId id);

  EngineOptions engine_options_;
  Index max_unread_events_;
  Index kv_cache_max_bytes_;
  Memory memory_;
  ModelRunner runner_;
  std::optional<ModelRunner> draft_runner_;
  std::optional<ModelRunner> reference_runner_;
  Engine engine_;
  std::optional<Engine> reference_engine_;
  std::map<RequestId, Started> active_;
  double last_pass_seconds_ = 0;

  std::mutex mutex_;  // for submissions_
  std::condition_variable has_work_;
  std::list<Submission> submissions_;

  std::optional<DiskCache> disk_cache_;  // last, since its thread uses the others
};

}  // namespace tarn

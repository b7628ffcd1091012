#pragma once

#include <map>

#include "app/commands/ab/sample/measurements.h"
#include "core/units.h"
#include "models/runtime/engine.h"

namespace tarn::ab {

// A load generator within the process: it submits requests, times each token, and hashes its logits. Its clock runs
// only while the engine works, so neither that hashing nor an idle gap counts.
class Clients {
 public:
  // Is given each token of an answer, and returns whether it wants another.
  using Reader = std::function<bool(const TokenEvent&)>;

  explicit Clients(Engine& engine) : engine_(engine) {}

  void submit(EngineRequest request, Reader reader = {});
  // For a client that hangs up after so many steps. Arms may have come differently far by then, so it reads nothing.
  void submit_and_abandon(EngineRequest request, Index steps);

  Index waiting() const { return std::ssize(waiting_); }

  // Returns false if there was nothing to do.
  bool step();
  void wait_for_all();
  // For other work on the engine's thread, which holds up tokens as a step does.
  void wait_during(FunctionRef<void()> work);

  // With the time, the latencies and the hash.
  Sample finish();

 private:
  struct Client {
    Reader reader;
    double since;  // its last token, or its arrival
  };

  void on_token(const TokenEvent& event);

  Engine& engine_;
  std::map<RequestId, Client> waiting_;
  std::map<RequestId, Index> steps_left_;  // of those that will be abandoned
  // Of each token's logits, by request. Drafts and other settings change how requests interleave.
  std::map<RequestId, std::vector<std::uint64_t>> hashes_;
  Stopwatch working_;
  Sample sample_;
};

}  // namespace tarn::ab

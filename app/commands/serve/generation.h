#pragma once

#include "app/commands/serve/admission.h"
#include "app/commands/serve/metrics.h"
#include "app/http/connection.h"
#include "core/units.h"

namespace tarn::serve {

// The sequences of one call, on its connection's thread. Destroying it cancels those that have not finished.
class Generation {
 public:
  using Listener = FunctionRef<void(Index request, Event&& event)>;

  // Both throw if the queue has no room.
  Generation(Admission& admission, Metrics& metrics) : ticket_(admission), metrics_(metrics) {}
  void submit(std::vector<PreparedRequest> requests, Service& service, const http::Connection& connection);

  Index size() const { return std::ssize(sequences_); }
  bool has_finished() const { return unfinished_ == 0; }

  // Passes on the events that have come, without waiting. Throws the error of a sequence that has failed.
  void read_events(Listener listener);

 private:
  struct Sequence {
    RequestHandle handle;
    Index prompt_tokens;
    std::optional<double> last_token_at = {};
  };

  void record(Sequence& sequence, const Event& event);

  Admission::Ticket ticket_;
  Metrics& metrics_;
  Stopwatch since_arrival_;
  std::vector<Sequence> sequences_;
  Index unfinished_ = 0;
};

}  // namespace tarn::serve

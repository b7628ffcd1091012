#include "app/commands/serve/generation.h"

namespace tarn::serve {

void Generation::submit(std::vector<PreparedRequest> requests, Service& service, const http::Connection& connection) {
  unfinished_ = std::ssize(requests);
  if (unfinished_ > 1) ticket_.grow_to(unfinished_);
  const auto reader = std::make_shared<EventReader>();
  reader->wake = connection.waker();
  for (PreparedRequest& request : requests) {
    const Index prompt_tokens = request.prompt_tokens();
    sequences_.push_back({service.submit(std::move(request), reader), prompt_tokens});
  }
}

void Generation::read_events(Listener listener) {
  for (Index i = 0; i < size(); ++i) {
    while (std::optional<Event> event = sequences_[i].handle.next()) {
      if (std::holds_alternative<event::Progress>(*event)) continue;
      record(sequences_[i], *event);
      listener(i, std::move(*event));
    }
  }
}

void Generation::record(Sequence& sequence, const Event& event) {
  using enum Metrics::Latency;
  const double now = since_arrival_.seconds();
  if (const auto* failed = std::get_if<event::Failed>(&event)) throw Error(failed->error);
  if (std::holds_alternative<event::Sampled>(event)) {
    metrics_.observe(sequence.last_token_at ? kNextToken : kFirstToken, now - sequence.last_token_at.value_or(0));
    sequence.last_token_at = now;
  } else if (const auto* done = std::get_if<event::Done>(&event)) {
    if (done->reason == FinishReason::kCancelled)
      throw Error("the server dropped the request for lack of memory", "try again later", ErrorCode::kUnavailable);
    metrics_.count_prompt(sequence.prompt_tokens, done->cached_tokens);
    ticket_.shrink_to(--unfinished_);
    if (has_finished()) metrics_.observe(kRequest, now);
  }
}

}  // namespace tarn::serve

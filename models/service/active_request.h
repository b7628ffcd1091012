#pragma once

#include <memory>

#include "models/runtime/engine.h"
#include "models/service/event_queue.h"
#include "models/service/request.h"

namespace tarn {

// The engine thread's end of a submitted request: it turns the engine's tokens into the caller's events.
class ActiveRequest {
 public:
  ActiveRequest(const PreparedRequest& request, std::shared_ptr<EventQueue> events);
  ActiveRequest(ActiveRequest&&) = default;
  // One that has not ended ends as cancelled, so that no reader waits for ever.
  ~ActiveRequest();

  bool is_cancelled() const { return events_->is_cancelled(); }
  Index unread_events() const { return events_->unread_events(); }

  // `share_done` is how far the forward pass has come that has these rows of the request.
  void report_progress(const Batch::Run& run, double share_done);

  // Returns why the request is to finish with this token, if it is.
  std::optional<FinishReason> add(const TokenEvent& token, Index context);

  // One of these two is the last call.
  void finish(FinishReason reason);
  void fail(const Error& error) { events_->close(event::Failed{error}); }

 private:
  FinishReason answer_with_label();
  void push_output(Event event);
  Confidence confidence(FinishReason reason) const;

  std::shared_ptr<EventQueue> events_;
  OutputProcessor output_;
  std::optional<LabelScorer> labels_;
  std::optional<FieldScorer> fields_;
  Index top_logprobs_;
  Index prompt_tokens_;
  Index max_new_tokens_;
  Index new_tokens_ = 0;
  std::optional<Index> cached_tokens_;
};

}  // namespace tarn

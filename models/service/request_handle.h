#pragma once

#include <memory>

#include "models/service/event_queue.h"

namespace tarn {

// The caller's end of a submitted request. Any thread may use it, and it may outlive its Service. Destroying it cancels
// the request.
class RequestHandle {
 public:
  explicit RequestHandle(std::shared_ptr<EventQueue> events) : events_(std::move(events)) {}
  RequestHandle(RequestHandle&&) noexcept = default;
  RequestHandle& operator=(RequestHandle other) noexcept {
    events_.swap(other.events_);
    return *this;
  }
  ~RequestHandle() {
    if (events_) cancel();
  }

  // Nothing if no event came within `wait`. The last event is one Done or one Failed.
  std::optional<Event> next(std::chrono::milliseconds wait = {}) const { return events_->pop(wait); }

  // It takes effect at the service's next step, which still reports the text so far, and then Done.
  void cancel() const { events_->cancel(); }

 private:
  std::shared_ptr<EventQueue> events_;
};

}  // namespace tarn

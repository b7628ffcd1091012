#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "models/service/events.h"

namespace tarn {

// All that the engine thread and a request's reader share: events go one way, and cancellation the other.
class EventQueue {
 public:
  // A Progress replaces one that has not been read. That takes no memory, so it may be pushed during a forward pass.
  void push(Event event);

  // Nothing if no event came within `wait`, or if the last has been read.
  std::optional<Event> pop(std::chrono::milliseconds wait);

  Index size() const;

  void cancel() { is_cancelled_ = true; }
  bool is_cancelled() const { return is_cancelled_; }

 private:
  mutable std::mutex mutex_;
  std::condition_variable has_news_;
  std::optional<event::Progress> progress_;
  std::deque<Event> events_;
  bool is_closed_ = false;
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace tarn

#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "models/service/events.h"

namespace tarn {

// All that the engine thread and a request's reader share: events go one way, and cancellation the other.
class EventQueue {
 public:
  // `on_event` is called by the writer when an event other than Progress comes into an empty queue.
  explicit EventQueue(std::function<void()> on_event) : on_event_(std::move(on_event)) {}

  void push(Event event);
  // These two take no memory. The first replaces a Progress that has not been read, and is called during a forward
  // pass. The second sets the last event, unless there is one already.
  void report(event::Progress progress);
  void close(Event last);

  // Nothing if no event came within `wait`, or if the last has been read.
  std::optional<Event> pop(std::chrono::milliseconds wait);

  Index size() const;

  void cancel() { is_cancelled_ = true; }
  bool is_cancelled() const { return is_cancelled_; }

 private:
  std::function<void()> on_event_;
  mutable std::mutex mutex_;
  std::condition_variable has_news_;
  std::optional<event::Progress> progress_;
  std::deque<Event> events_;
  std::optional<Event> last_;
  bool is_closed_ = false;
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace tarn

#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "models/service/events.h"

namespace tarn {

// Shared by the queues of the requests that one client reads together, such as the choices of one API call.
struct EventReader {
  // For a reader that waits on other things too. The writer calls it when an event other than Progress comes into an
  // empty queue.
  std::function<void()> wake = {};
  std::atomic<Index> unread_events = 0;
};

// All that the engine thread and a request's reader share: events go one way, and cancellation the other.
class EventQueue {
 public:
  explicit EventQueue(std::shared_ptr<EventReader> reader) : reader_(std::move(reader)) {}
  ~EventQueue() { reader_->unread_events -= std::ssize(events_); }

  void push(Event event);
  // These two take no memory. The first replaces a Progress that has not been read, and is called during a forward
  // pass. The second sets the last event, unless there is one already.
  void report(event::Progress progress);
  void close(Event last);

  // Nothing if no event came within `wait`, or if the last has been read.
  std::optional<Event> pop(std::chrono::milliseconds wait);

  // In all of its reader's queues.
  Index unread_events() const { return reader_->unread_events; }

  void cancel() { is_cancelled_ = true; }
  bool is_cancelled() const { return is_cancelled_; }

 private:
  std::shared_ptr<EventReader> reader_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::optional<event::Progress> progress_;
  std::deque<Event> events_;
  std::optional<Event> last_;
  bool is_closed_ = false;
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace tarn

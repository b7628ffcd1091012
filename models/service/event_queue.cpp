#include "models/service/event_queue.h"

#include <utility>

namespace tarn {

void EventQueue::push(Event event) {
  const std::scoped_lock lock(mutex_);
  events_.push_back(std::move(event));
  progress_.reset();
  has_news_.notify_all();
  if (on_event_ && events_.size() == 1) on_event_();
}

void EventQueue::report(event::Progress progress) {
  const std::scoped_lock lock(mutex_);
  progress_ = progress;
  has_news_.notify_all();
}

void EventQueue::close(Event last) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_closed_, true)) return;
  last_ = std::move(last);
  has_news_.notify_all();
  if (on_event_ && events_.empty()) on_event_();
}

std::optional<Event> EventQueue::pop(std::chrono::milliseconds wait) {
  std::unique_lock lock(mutex_);
  // Even a wait of no time is a system call.
  if (wait.count() > 0) has_news_.wait_for(lock, wait, [&] { return progress_ || !events_.empty() || is_closed_; });
  if (progress_) return *std::exchange(progress_, std::nullopt);
  if (events_.empty()) return std::exchange(last_, std::nullopt);
  std::optional<Event> first = std::move(events_.front());
  events_.pop_front();
  return first;
}

Index EventQueue::size() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(events_);
}

}  // namespace tarn

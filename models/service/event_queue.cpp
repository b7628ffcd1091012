#include "models/service/event_queue.h"

#include <utility>

namespace tarn {

void EventQueue::push(Event event) {
  const std::scoped_lock lock(mutex_);
  events_.push_back(std::move(event));
  ++reader_->unread_events;
  progress_.reset();
  has_news_.notify_all();
  if (reader_->wake && events_.size() == 1) reader_->wake();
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
  if (reader_->wake && events_.empty()) reader_->wake();
}

std::optional<Event> EventQueue::pop(std::chrono::milliseconds wait) {
  std::unique_lock lock(mutex_);
  // Even a wait of no time is a system call.
  if (wait.count() > 0) has_news_.wait_for(lock, wait, [&] { return progress_ || !events_.empty() || is_closed_; });
  if (progress_) return *std::exchange(progress_, std::nullopt);
  if (events_.empty()) return std::exchange(last_, std::nullopt);
  std::optional<Event> first = std::move(events_.front());
  events_.pop_front();
  --reader_->unread_events;
  return first;
}

}  // namespace tarn

#include "models/service/event_queue.h"

#include <utility>

namespace tarn {

void EventQueue::push(Event event) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto* progress = std::get_if<event::Progress>(&event)) {
      progress_ = *progress;
    } else {
      const bool is_last = std::holds_alternative<event::Done>(event) || std::holds_alternative<event::Failed>(event);
      events_.push_back(std::move(event));
      progress_.reset();
      is_closed_ = is_last;
    }
  }
  has_news_.notify_one();
}

std::optional<Event> EventQueue::pop(std::chrono::milliseconds wait) {
  std::unique_lock lock(mutex_);
  // Even a wait of no time is a system call.
  if (wait.count() > 0) has_news_.wait_for(lock, wait, [&] { return progress_ || !events_.empty() || is_closed_; });
  if (progress_) return *std::exchange(progress_, std::nullopt);
  if (events_.empty()) return {};
  std::optional<Event> first = std::move(events_.front());
  events_.pop_front();
  return first;
}

Index EventQueue::size() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(events_);
}

}  // namespace tarn

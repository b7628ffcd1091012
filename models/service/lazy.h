#pragma once

#include <memory>
#include <mutex>

namespace tarn {

// Thread-safe lazy initialization. If making the value throws, the next call tries again.
template <class T>
class Lazy {
 public:
  // `make` returns a std::unique_ptr<T>.
  template <class Make>
  T& get(const Make& make) const {
    const std::scoped_lock lock(mutex_);
    if (!value_) value_ = make();
    return *value_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::unique_ptr<T> value_;
};

}  // namespace tarn

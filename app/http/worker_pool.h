#pragma once

#include <functional>
#include <memory>

namespace boost::asio {
class thread_pool;  // NOLINT(readability-identifier-naming): Asio's name
}

namespace tarn::http {

// A few threads, for work that would take too much memory if every connection did it at once.
class WorkerPool {
 public:
  explicit WorkerPool(int threads);
  ~WorkerPool();

  // Waits for it, and throws what it throws.
  void run(std::function<void()> work);

 private:
  std::unique_ptr<boost::asio::thread_pool> pool_;
};

}  // namespace tarn::http

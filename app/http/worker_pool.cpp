#include "app/http/worker_pool.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <future>

namespace tarn::http {

WorkerPool::WorkerPool(int threads) : pool_(std::make_unique<boost::asio::thread_pool>(threads)) {}

WorkerPool::~WorkerPool() = default;

void WorkerPool::run(std::function<void()> work) {
  std::packaged_task<void()> task(std::move(work));
  std::future<void> result = task.get_future();
  boost::asio::post(*pool_, [owned = std::move(task)]() mutable { owned(); });
  result.get();
}

}  // namespace tarn::http

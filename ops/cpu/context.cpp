#include "ops/cpu/context.h"

#include <algorithm>

#include "ops/cpu/scaling_model.h"

namespace tarn::cpu {

void Context::with_thread_pool(FunctionRef<void()> work) const {
  if (threads == 1 || thread_pool != nullptr || scaling_model != nullptr) return work();
  struct Scope {
    ~Scope() { current = nullptr; }
    ThreadPool*& current;
  };
  ThreadPool pool(threads);
  const Scope scope = {thread_pool = &pool};
  pool.run(work);
}

void Context::parallel_for(Index count, ThreadPool::Task task) const {
  if (scaling_model != nullptr && count > 1) return scaling_model->parallel_for(count, task);
  if (threads > 1 && count > 1) return with_thread_pool([&] { thread_pool->parallel_for(count, task); });
  for (Index index = 0; index < count; ++index) task(index, 0);
}

void Context::for_each_segment(Index rows, Index cols, Index width,
                               FunctionRef<void(Index row, Index first, Index count)> work) const {
  const Index segments = ceil_div(cols, width);
  parallel_for(rows * segments, [&](Index index, int /*thread*/) {
    const Index first = index % segments * width;
    work(index / segments, first, std::min(width, cols - first));
  });
}

}  // namespace tarn::cpu

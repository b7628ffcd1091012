#include "ops/cpu/context.h"

namespace tarn::cpu {

void Context::with_team(FunctionRef<void()> work) const {
  if (threads == 1 || team != nullptr) return work();
  struct Scope {
    ~Scope() { current = nullptr; }
    ThreadPool*& current;
  };
  ThreadPool gathered(threads);
  const Scope scope = {team = &gathered};
  gathered.gather(work);
}

void Context::parallel_for(Index count, ThreadPool::Task task) const {
  if (threads > 1 && count > 1) return with_team([&] { team->parallel_for(count, task); });
  for (Index index = 0; index < count; ++index) task(index, 0);
}

}  // namespace tarn::cpu

#pragma once

#include "alloc/allocator.h"
#include "core/units.h"

namespace tarn {

// An adaptor that adds the time of each call to a total, even if the call throws.
class Timer final : public Allocator {
 public:
  Timer(std::pmr::memory_resource& upstream, double& seconds) : upstream_(upstream), seconds_(seconds) {}

 private:
  struct Scope {
    ~Scope() { total += clock.seconds(); }

    double& total;
    Stopwatch clock = {};
  };

  void* do_allocate(size_t bytes, size_t alignment) override {
    const Scope scope = {seconds_};
    return upstream_.allocate(bytes, alignment);
  }

  void do_deallocate(void* block, size_t bytes, size_t alignment) override {
    const Scope scope = {seconds_};
    upstream_.deallocate(block, bytes, alignment);
  }

  std::pmr::memory_resource& upstream_;
  double& seconds_;
};

}  // namespace tarn

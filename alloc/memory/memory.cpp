#include "alloc/memory/memory.h"

#include <utility>

#include "alloc/adaptors/first_touch.h"
#include "alloc/adaptors/timer.h"
#include "core/os/machine.h"

namespace tarn {

// One pool's allocator, between the adaptors that count what goes in and what comes out.
class Memory::Stack final : public Allocator {
 public:
  Stack(Memory& memory, Pool pool, std::pmr::memory_resource& system)
      : memory_(memory),
        pool_(pool),
        upstream_(system, usage.reserved),
        chosen_(memory.choice_.make(upstream_)),
        timed_(*chosen_, memory.unreported_seconds_),
        limited_(memory.options_.watchers.empty() ? *chosen_ : timed_, memory.live_budget_),
        touched_(limited_),
        counted_(pool == Pool::kCache && memory.device().is_host() ? static_cast<Allocator&>(touched_) : limited_,
                 usage.requested),
        front_(counted_, memory.total_.requested) {}

  void trim() override { chosen_->trim(); }
  void trim_fully() override { chosen_->trim_fully(); }
  std::optional<DriverFigures> driver_figures() const override { return chosen_->driver_figures(); }
  Index touched_pages() const { return touched_.pages(); }

  Usage usage;

 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    void* block = nullptr;
    try {
      block = front_.allocate(bytes, alignment);
    } catch (const std::bad_alloc&) {
      memory_.trim_pools(&Allocator::trim_fully);
      block = front_.allocate(bytes, alignment);
    }
    memory_.notify_watchers(MemoryEvent::Kind::kAllocate, pool_, block, bytes);
    return block;
  }

  void do_deallocate(void* block, size_t bytes, size_t alignment) override {
    front_.deallocate(block, bytes, alignment);
    memory_.notify_watchers(MemoryEvent::Kind::kRelease, pool_, block, bytes);
  }

  Memory& memory_;
  Pool pool_;
  Count upstream_;
  std::unique_ptr<Allocator> chosen_;
  Timer timed_;
  Limit limited_;
  FirstTouch touched_;
  Count counted_;
  Count front_;
};

Memory::Memory(const AllocatorChoice& choice, MemoryOptions options)
    : choice_(choice),
      options_(std::move(options)),
      live_budget_(options_.limit),
      faults_before_(page_faults()),
      limited_system_(*choice_.system, options_.limit),
      counted_system_(limited_system_, total_.reserved),
      cache_share_(counted_system_, options_.cache_limit),
      stacks_{std::make_unique<Stack>(*this, Pool::kTemporaries, counted_system_),
              std::make_unique<Stack>(*this, Pool::kCache, cache_share_)},
      host_weights_(system_pages(), 64 * kMiB),  // large chunks, so that small tensors share huge pages
      device_weights_(device().heap(), device().is_host() ? 0 : options_.weights_bytes),
      limited_weights_(device().is_host() ? static_cast<Allocator&>(host_weights_) : device_weights_, options_.limit),
      live_weights_(limited_weights_, live_budget_),
      counted_weights_(live_weights_, weights_tally_) {}

Memory::~Memory() = default;

std::pmr::memory_resource& Memory::pool(Pool pool) { return *stacks_[static_cast<size_t>(pool)]; }

void Memory::trim() {
  trim_pools(&Allocator::trim);
  host_arena_.trim();
  notify_watchers(MemoryEvent::Kind::kTrim, Pool::kTemporaries, nullptr, 0);
}

void Memory::trim_pools(void (Allocator::*how)()) {
  const Stopwatch clock;
  for (const auto& stack : stacks_) std::invoke(how, *stack);
  choice_.system->trim();
  if (choice_.system != &system_heap()) system_heap().trim();  // it has the rest of the program's memory
  unreported_seconds_ += clock.seconds();
}

void Memory::reset_counts() {
  for (Usage* usage : {&total_, &stacks_[0]->usage, &stacks_[1]->usage}) {
    for (Tally* tally : {&usage->requested, &usage->reserved}) *tally = {0, tally->live_bytes, tally->live_bytes};
  }
  faults_before_ = page_faults();
  cache_faults_before_ = stacks_[1]->touched_pages();
}

Usage Memory::usage() const { return {total_.requested, total_.reserved, page_faults() - faults_before_}; }

Usage Memory::usage(Pool pool) const {
  // With huge pages, one fault brings in many pages.
  const Index all = usage().page_faults;
  const Index of_cache = std::clamp<Index>(stacks_[1]->touched_pages() - cache_faults_before_, 0, all);
  Usage usage = counts(pool);
  usage.page_faults = pool == Pool::kCache ? of_cache : all - of_cache;
  usage.driver = stacks_[static_cast<size_t>(pool)]->driver_figures();
  return usage;
}

Usage Memory::counts(Pool pool) const { return stacks_[static_cast<size_t>(pool)]->usage; }

void Memory::notify_watchers(MemoryEvent::Kind kind, Pool pool, const void* block, size_t bytes) {
  const double seconds = std::exchange(unreported_seconds_, 0);
  for (Watcher* watcher : options_.watchers) {
    watcher->on(
        {kind, pool, block, static_cast<Index>(bytes), phase_, operation_, total_.requested.live_bytes, seconds});
  }
}

}  // namespace tarn

#include "tests/cuda/stand_in/threads.h"

#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstdlib>
#include <cstring>
#include <deque>

// A warp runs all the way to the next barrier before another one starts. That is the most unfair order that a GPU may
// choose (CUDA C++ Programming Guide, "SIMT Architecture"), so a missing barrier shows in this order or in its reverse.
namespace stand_in {
namespace {

namespace context = boost::context;

// Where a thread waits: at one of these two, or at the barrier on that line.
constexpr int kAtEnd = 0;
constexpr int kAtExchange = -1;

struct Thread {
  context::fiber itself;
  context::fiber scheduler;
  int waits_at = kAtEnd;
};

Thread* running = nullptr;
const std::function<void()>* body = nullptr;

// Lanes write to one set while others still read the last.
std::array<std::array<std::uint64_t, 32>, 2> exchanged;
unsigned exchanges = 0;

void wait_at(int where) {
  Thread& self = *running;
  self.waits_at = where;
  self.scheduler = std::move(self.scheduler).resume();
}

// Each grid sets a body, so the loop never ends. If the compiler could tell that, AddressSanitizer would get a call
// that does not return, on a stack that it does not know, and print a warning.
context::fiber run_thread(context::fiber&& scheduler) {
  running->scheduler = std::move(scheduler);
  for (; body != nullptr; wait_at(kAtEnd)) (*body)();
  return std::move(running->scheduler);
}

Thread& thread_at(unsigned index) {
  static auto& threads = *new std::deque<Thread>;  // they never end
  while (threads.size() <= index)
    threads.emplace_back().itself = {std::allocator_arg, context::protected_fixedsize_stack(1 << 18), &run_thread};
  return threads[index];
}

unsigned in_order(unsigned index, unsigned count) { return settings().reverse ? count - 1 - index : index; }

// Returns where the warp has come to.
int run_warp(unsigned warp) {
  std::array<Thread*, 32> lanes;
  for (unsigned lane = 0; lane < 32; ++lane) lanes[lane] = &thread_at(32 * warp + lane);
  const unsigned flip = in_order(0, 32);
  do {
    ++exchanges;
    for (unsigned turn = 0; turn < 32; ++turn) {
      running = lanes[turn ^ flip];
      place.thread.x = 32 * warp + (turn ^ flip);
      running->itself = std::move(running->itself).resume();
      // Programming Guide, "Warp Shuffle Functions"; PTX ISA, "mma", on the qualifier .aligned.
      if (running->waits_at != lanes[flip]->waits_at) violation("the lanes of a warp wait in different places");
    }
  } while (running->waits_at == kAtExchange);
  return running->waits_at;
}

void run_block(unsigned warps) {
  int reached = kAtEnd;
  do {
    reached = run_warp(in_order(0, warps));
    for (unsigned turn = 1; turn < warps; ++turn) {
      // Programming Guide, "Synchronization Functions": a condition around a barrier must be the same for the block.
      if (run_warp(in_order(turn, warps)) != reached) violation("the warps of a block wait in different places");
    }
  } while (reached != kAtEnd);
}

}  // namespace

void run_grid(Extent grid, unsigned threads, size_t shared_bytes, const std::function<void()>& thread) {
  if (threads % 32 != 0) violation("the harness runs whole warps only");
  body = &thread;
  place.block_size = {threads};
  place.shared = static_cast<std::byte*>(std::malloc(shared_bytes + (shared_bytes == 0 ? 1 : 0)));
  // Programming Guide, "Thread Hierarchy": blocks may run in any order.
  const unsigned blocks = grid.x * grid.y * grid.z;
  for (unsigned turn = 0; turn < blocks; ++turn) {
    const unsigned index = in_order(turn, blocks);
    place.block = {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y};
    std::memset(place.shared, 0xFF, shared_bytes);  // "__shared__": it has the lifetime of the block
    run_block(threads / 32);
  }
  std::free(place.shared);
}

void barrier(const char* file, int line) {
  const std::string& skipped = settings().skip_barrier;
  if (!skipped.empty() && (file + (":" + std::to_string(line))).ends_with(skipped)) return;
  wait_at(line);
}

const std::uint64_t* exchange(std::uint64_t value) {
  std::array<std::uint64_t, 32>& values = exchanged[exchanges % 2];
  values[lane()] = value;
  wait_at(kAtExchange);
  return values.data();
}

}  // namespace stand_in

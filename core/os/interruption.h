#pragma once

#include <ctime>
#include <exception>

// What a signal handler tells the rest of the program, and how a blocked call comes to see it.
namespace tarn {

struct Interrupted : std::exception {};

// From now on, signals are only noted, so calls that can wait for ever must look out for them.
void expect_interrupts();

// Safe in a signal handler. If the program is to end, is_interrupted() stays true for good.
void note_interrupt(bool ends_program);

// Throws Interrupted, once for each that was noted.
void check_interrupt();

bool is_interrupted();

// For a call that gave up. It throws even if check_interrupt() already has.
[[noreturn]] void throw_interrupted();

// While it lives, this thread's blocked calls fail with EINTR ten times a second. An interrupt's own signal is not
// enough for that: it may come just before the call, or go to another thread.
class WakeTimer {
 public:
  explicit WakeTimer(bool is_needed);
  WakeTimer(const WakeTimer&) = delete;
  WakeTimer& operator=(const WakeTimer&) = delete;
  ~WakeTimer();

 private:
  timer_t timer_{};
  bool is_running_ = false;
};

}  // namespace tarn

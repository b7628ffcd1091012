#include "core/os/interruption.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace tarn {
namespace {

constexpr int kWakeSignal = SIGURG;  // ignored by default, so nobody sends it to mean something else
constexpr timespec kWakePeriod = {0, 100'000'000};

std::atomic<bool> expects_interrupts = false;
std::atomic<bool> has_pending_interrupt = false;
std::atomic<bool> is_program_ending = false;

}  // namespace

void expect_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(kWakeSignal, &action, nullptr);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, kWakeSignal);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  expects_interrupts = true;
}

void note_interrupt(bool ends_program) {
  has_pending_interrupt = true;
  if (ends_program) is_program_ending = true;
}

void check_interrupt() {
  if (has_pending_interrupt.exchange(false)) throw Interrupted();
}

bool is_interrupted() { return has_pending_interrupt || is_program_ending; }

void throw_interrupted() {
  has_pending_interrupt = false;
  throw Interrupted();
}

WakeTimer::WakeTimer(bool is_needed) {
  if (!is_needed || !expects_interrupts) return;
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kWakeSignal;
  event._sigev_un._tid = gettid();
  is_running_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
  const itimerspec schedule = {kWakePeriod, kWakePeriod};
  if (is_running_) timer_settime(timer_, 0, &schedule, nullptr);
}

WakeTimer::~WakeTimer() {
  const int cause = errno;
  if (is_running_) timer_delete(timer_);
  errno = cause;
}

}  // namespace tarn

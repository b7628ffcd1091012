#include "app/terminal/interrupt.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <string_view>

#include "core/os/temporary_file.h"

namespace tarn {
namespace {

constexpr std::array kRequestsToEnd = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};

std::atomic<void (*)()> last_act = nullptr;

// A handler's last writes must not wait for a stalled reader.
void exit_within_a_second(int status) {
  static std::atomic<int> exit_status;
  exit_status = status;
  struct sigaction action {};
  action.sa_handler = [](int) { _exit(exit_status); };
  sigaction(SIGALRM, &action, nullptr);
  sigaddset(&action.sa_mask, SIGALRM);
  pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
  alarm(1);
}

void exit_from_signal(std::string_view message, int status) {
  // Several threads can fault at once, and only one may print the error.
  static std::atomic_flag is_exiting;
  while (is_exiting.test_and_set()) pause();
  TemporaryFile::remove_unfinished();
  exit_within_a_second(status);
  if (last_act != nullptr) last_act.load()();
  [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
  _exit(status);
}

// One that is ignored, as under nohup, stays so, but for the usual two ways to stop a job, and a fault.
void handle(int number, void (*handler)(int)) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  if (action.sa_handler == SIG_IGN && number != SIGINT && number != SIGTERM && number != SIGBUS) return;
  action = {};
  action.sa_handler = handler;
  sigfillset(&action.sa_mask);  // or one handler could interrupt another, and wait for it
  sigaction(number, &action, nullptr);
}

}  // namespace

void handle_signals() {
  // Both then show as a failed write.
  handle(SIGPIPE, SIG_IGN);
  handle(SIGXFSZ, SIG_IGN);
  // Output is unbuffered and downloads resume, so nothing needs saving.
  for (const int number : kRequestsToEnd)
    handle(number, [](int) { exit_from_signal(isatty(STDERR_FILENO) != 0 ? "\n" : "", kInterrupted); });
  handle(SIGBUS, [](int) {
    exit_from_signal("tarn: error: a model file was truncated or became unreadable while in use; run this again\n",
                     kFailed);
  });
}

void defer_signal(int number) {
  expect_interrupts();
  handle(number, [](int) { note_interrupt(false); });
}

void defer_all_signals() {
  expect_interrupts();
  for (const int number : kRequestsToEnd) handle(number, [](int) { note_interrupt(true); });
}

void set_last_act(void (*act)()) { last_act = act; }

}  // namespace tarn

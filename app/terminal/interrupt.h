#pragma once

#include <exception>

// How the program ends. Until a command defers them, Ctrl-C and other requests to end do so at once.
namespace tarn {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2, kPartlyFailed = 3, kInterrupted = 130 };

struct Interrupted : std::exception {};

void handle_signals();

// From now on, this signal only makes check_interrupt() throw, and a blocked call fail with EINTR.
void defer_signal(int number);
void defer_all_signals();  // that ask the program to end

// Once for each deferred signal.
void check_interrupt();

// Runs before a signal ends the program, and so may do only what is safe in a handler.
void set_last_act(void (*act)());

}  // namespace tarn

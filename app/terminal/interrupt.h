#pragma once

#include "core/os/interruption.h"

// How the program ends. Until a command defers them, Ctrl-C and other requests to end do so at once.
namespace tarn {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2, kPartlyFailed = 3, kInterrupted = 130 };

void handle_signals();

// From now on, this signal only makes check_interrupt() throw, and a stalled read or write give up.
void defer_signal(int number);

// The same for all that ask the program to end. After one, no write waits for a stalled reader again.
void defer_all_signals();

// Runs before a signal ends the program, and so may do only what is safe in a handler.
void set_last_act(void (*act)());

}  // namespace tarn

#pragma once

#include <string>
#include <vector>

namespace tarn::ab {

// A run of tarn, of this build or another.
struct Invocation {
  std::string program;
  std::vector<std::string> arguments;
  double timeout_seconds;
};

struct ChildResult {
  static constexpr int kCannotRun = 127;

  std::string output = {};
  int exit_status = 0;       // zero too if a signal ended it
  std::string error = {};    // its own message, if any
  std::string failure = {};  // empty if it exited with zero; else one line that says what became of it
};

// Runs it in a fresh process, and waits for it.
ChildResult run_child(const Invocation& invocation, std::string_view input);

}  // namespace tarn::ab

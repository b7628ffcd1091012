#pragma once

#include <string>
#include <vector>

namespace tarn::ab {

struct ChildResult {
  std::string output = {};
  int exit_status = 0;       // zero too if a signal ended it
  std::string error = {};    // its own message, if any
  std::string failure = {};  // empty if it exited with zero; else one line that says what became of it
};

// Runs this program again, in a fresh process, and waits for it.
ChildResult run_child(std::vector<std::string> arguments, std::string_view input);

}  // namespace tarn::ab

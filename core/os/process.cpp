#include "core/os/process.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

namespace tarn {

std::string own_executable() { return "/proc/self/exe"; }

void replace_process(std::vector<std::string> arguments, const std::string& program) {
  std::string name = "tarn";
  std::vector<char*> pointers = {name.data()};
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  execvp(program.c_str(), pointers.data());
}

void end_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

}  // namespace tarn

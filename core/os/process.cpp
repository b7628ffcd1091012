#include "core/os/process.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/strings.h"

namespace tarn {
namespace {

std::vector<pid_t> child_processes(pid_t parent) {
  std::vector<pid_t> children;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry("/proc/", failure), end; !failure && entry != end;
       entry.increment(failure)) {
    const std::optional<pid_t> process = number_in<pid_t>(entry->path().filename().native());
    std::string line;  // "PID (NAME) STATE PARENT ...", where NAME may hold any character
    if (!process || !std::getline(std::ifstream(entry->path() / "stat"), line, '\0')) continue;
    char state = 0;
    pid_t its_parent = 0;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> its_parent;
    if (its_parent == parent) children.push_back(*process);
  }
  return children;
}

}  // namespace

std::string own_executable() { return "/proc/self/exe"; }

void replace_process(std::vector<std::string> arguments, const std::string& program) {
  std::string name = "tarn";
  std::vector<char*> pointers = {name.data()};
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  execvp(program.c_str(), pointers.data());
}

void kill_process_tree(pid_t root) {
  // Once stopped, it starts no more children, and reaps none whose id could then pass to another process.
  kill(root, SIGSTOP);
  for (const pid_t child : child_processes(root)) kill_process_tree(child);
  kill(root, SIGKILL);
}

void end_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

}  // namespace tarn

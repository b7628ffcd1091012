#include "app/commands/ab/child.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <future>

#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/os/descriptor.h"
#include "core/os/process.h"
#include "core/strings.h"

namespace tarn::ab {
namespace {

Error cannot_start() {
  return Error(fmt::format("cannot start a process: {}", describe_errno(errno)), "free some memory or processes");
}

std::string contents_of(const Descriptor& file) {
  lseek(file.get(), 0, SEEK_SET);
  return read_all(file, "a sample's output");
}

ChildResult describe_failure(int status, std::string_view errors) {
  ChildResult result;
  if (WIFSIGNALED(status)) {
    const int signal = WTERMSIG(status);
    result.failure = signal == SIGKILL ? "was killed, most likely because the system ran out of memory"
                                       : fmt::format("crashed with signal {} ({})", signal, strsignal(signal));
    return result;
  }
  constexpr std::string_view kLabel = "tarn: error: ";
  if (const size_t at = errors.rfind(kLabel); at != std::string_view::npos) {
    result.error = split(errors.substr(at + kLabel.size()), '\n').front();
  }
  result.exit_status = WEXITSTATUS(status);
  result.failure =
      result.error.empty() ? fmt::format("exited with status {}", result.exit_status) : "failed: " + result.error;
  return result;
}

// It leaves the child to be reaped, so that its id cannot pass to another process before the signal is sent.
bool kill_if_late(pid_t child, double seconds) {
  const std::future<void> ended = std::async(std::launch::async, [child] {
    siginfo_t info;
    while (waitid(P_PID, child, &info, WEXITED | WNOWAIT) < 0 && errno == EINTR) {
    }
  });
  if (ended.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready) return false;
  kill_process_tree(child);  // --binary may name a script that starts tarn
  return true;
}

}  // namespace

ChildResult run_child(const Invocation& invocation, std::string_view input) {
  // Files in memory, not pipes: nobody has to read them meanwhile, so this process sleeps through the sample.
  const std::array<Descriptor, 3> streams = {open_memory_file("input"), open_memory_file("output"),
                                             open_memory_file("errors")};
  if (!streams[2].is_open() || !streams[0].write_all(input)) throw cannot_start();
  lseek(streams[0].get(), 0, SEEK_SET);

  const pid_t child = fork();
  if (child < 0) throw cannot_start();
  if (child == 0) {
    end_with_parent();
    for (int number = 0; number < 3; ++number) dup2(streams[number].get(), number);
    replace_process(invocation.arguments, invocation.program);
    _exit(ChildResult::kCannotRun);
  }
  const bool is_late = kill_if_late(child, invocation.timeout_seconds);
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR)
      throw Error(fmt::format("cannot wait for a sample: {}", describe_errno(errno)), "run this again");
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return {.output = contents_of(streams[1])};
  if (is_late)
    return {.failure =
                fmt::format("timed out after {} s; if it needs longer, raise --timeout", invocation.timeout_seconds)};
  return describe_failure(status, contents_of(streams[2]));
}

}  // namespace tarn::ab

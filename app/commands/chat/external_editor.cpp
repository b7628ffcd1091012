#include "app/commands/chat/external_editor.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/os/atomic_file.h"
#include "core/strings.h"
#include "core/text_file.h"

namespace tarn::chat {
namespace {

// A folder that only this user can read, so that an editor's swap files and backups are private too.
class PrivateFolder {
 public:
  PrivateFolder() {
    const std::string parent = environment("TMPDIR").empty() ? "/tmp" : environment("TMPDIR");
    path_ = std::filesystem::absolute(parent + "/tarn-XXXXXX");
    if (mkdtemp(path_.data()) == nullptr)
      throw Error(At(parent), "cannot make a file to edit: " + describe_errno(errno), "set TMPDIR to another folder");
  }
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

class IgnoredSignal {
 public:
  explicit IgnoredSignal(int number) : number_(number) {
    struct sigaction ignore {};
    ignore.sa_handler = SIG_IGN;
    sigaction(number_, &ignore, &before_);
  }
  IgnoredSignal(const IgnoredSignal&) = delete;
  IgnoredSignal& operator=(const IgnoredSignal&) = delete;
  ~IgnoredSignal() { sigaction(number_, &before_, nullptr); }

 private:
  int number_;
  struct sigaction before_ {};
};

std::string editor_command() {
  for (const char* variable : {"VISUAL", "EDITOR"}) {
    if (const std::string command = environment(variable); !trim(command).empty()) return std::string(trim(command));
  }
  return "vi";
}

// The command goes through the shell, since it may have arguments. Returns its status as waitpid() gives it.
int run_on_file(const std::string& command, std::string path, int screen) {
  // Ctrl-C and Ctrl-\ are for the editor alone, and so must end neither tarn nor the shell in between.
  const IgnoredSignal interrupt(SIGINT);
  const IgnoredSignal quit(SIGQUIT);
  std::string script = fmt::format(R"(trap : INT QUIT; {} "$1")", command);
  std::string shell = "sh";
  std::string option = "-c";
  const std::array<char*, 6> arguments = {shell.data(), option.data(), script.data(), shell.data(), path.data()};

  sigset_t ignored_here;
  sigemptyset(&ignored_here);
  for (const int number : {SIGINT, SIGQUIT, SIGPIPE, SIGXFSZ}) sigaddset(&ignored_here, number);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &ignored_here);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, screen, STDOUT_FILENO);
  pid_t child = 0;
  const int failure = posix_spawn(&child, "/bin/sh", &actions, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (failure != 0) throw Error("cannot start the editor: " + describe_errno(failure), "type the message instead");

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

void run_external_editor(std::string& text, int screen) {
  constexpr int kCannotRun = 126;
  constexpr int kNotFound = 127;
  const PrivateFolder folder;
  const std::string path = folder.path() + "/message.md";
  write_file(path, text.empty() ? text : text + "\n");
  const std::string command = editor_command();
  const int status = run_on_file(command, path, screen);
  text = std::filesystem::exists(path) ? trim_right(decode_text(read_input(path))) : "";
  if (status == 0) return;
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  if (code == kCannotRun || code == kNotFound)
    throw Error(fmt::format("cannot run the editor '{}'", command), "set VISUAL or EDITOR to one that is installed");
  throw Error(fmt::format("the editor '{}' ended with status {}, so nothing is sent", command, code),
              "the same command opens what it saved");
}

}  // namespace tarn::chat

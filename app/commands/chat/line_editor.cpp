#include "app/commands/chat/line_editor.h"

#include <langinfo.h>
#include <poll.h>
#include <termios.h>

#include <clocale>
#include <csignal>
#include <filesystem>

#include "app/commands/chat/external_editor.h"
#include "app/terminal/interrupt.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn::chat {
namespace {

constexpr int kHistoryEntries = 1000;

// What the terminal is set to. Signal handlers use these.
struct Mode {
  termios settings;
  std::string_view escape;  // turns bracketed paste on or off

  void apply() const {
    tcsetattr(STDIN_FILENO, TCSANOW, &settings);
    [[maybe_unused]] const auto written = write(fileno(screen), escape.data(), escape.size());
  }

  static inline FILE* screen = nullptr;
};
Mode users_mode;
Mode editing_mode;

// A shell resets the mode while the program is suspended.
void enter_editing_mode() {
  editing_mode.apply();
  std::signal(SIGCONT, [](int) { editing_mode.apply(); });
}

void leave_editing_mode() {
  std::signal(SIGCONT, SIG_DFL);
  users_mode.apply();
}

// libedit drops whatever is not ASCII unless the locale is a UTF-8 one.
void use_utf8_locale() {
  for (const char* name : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, name) != nullptr && std::string_view(nl_langinfo(CODESET)) == "UTF-8") return;
  }
}

// Returns what a key's function is to tell libedit.
unsigned char insert_text(EditLine* line, const std::string& text) {
  return el_insertstr(line, text.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
}

std::string find_history_path() {
  if (const char* chosen = std::getenv("TARN_HISTORY")) return chosen;
  if (!environment("XDG_STATE_HOME").empty()) return environment("XDG_STATE_HOME") + "/tarn/history";
  return environment("HOME").empty() ? "" : environment("HOME") + "/.local/state/tarn/history";
}

}  // namespace

LineEditor::LineEditor(Completer complete)
    : complete_(std::move(complete)), history_path_(find_history_path()), history_(history_init()) {
  use_utf8_locale();
  HistEvent event;
  history(history_, &event, H_SETSIZE, kHistoryEntries);
  history(history_, &event, H_SETUNIQUE, 1);
  if (!history_path_.empty()) history(history_, &event, H_LOAD, history_path_.c_str());

  const bool knows_escapes = environment("TERM") != "dumb";
  Mode::screen = output_is_terminal() ? stdout : stderr;
  users_mode.escape = knows_escapes ? "\x1B[?2004l" : "";
  editing_mode.escape = knows_escapes ? "\x1B[?2004h" : "";
  tcgetattr(STDIN_FILENO, &users_mode.settings);
  set_last_act([] { users_mode.apply(); });

  line_ = el_init("tarn", stdin, Mode::screen, stderr);
  el_set(line_, EL_CLIENTDATA, this);
  el_set(
      line_, EL_PROMPT, +[](EditLine* line) { return of(line).prompt_.data(); });
  el_set(line_, EL_HIST, history, history_);
  el_set(line_, EL_GETCFN, next_character);
  bind_keys();
  // -d is the mode while editing, and -x the one in between. A paste must come through both as it is.
  el_set(line_, EL_SETTY, "-d", "-icrnl", "-inlcr", nullptr);
  el_set(line_, EL_SETTY, "-x", "-icrnl", "-inlcr", "-icanon", "-echo", nullptr);
  el_set(line_, EL_PREP_TERM, 1);
  tcgetattr(STDIN_FILENO, &editing_mode.settings);
  enter_editing_mode();
  defer_signal(SIGINT);
}

LineEditor::~LineEditor() {
  el_end(line_);
  history_end(history_);
  leave_editing_mode();
  set_last_act(nullptr);
}

void LineEditor::bind_keys() {
  el_set(line_, EL_EDITOR, "emacs");
  // The narrow form leaks its copies of the names.
  el_wset(
      line_, EL_ADDFN, L"tarn-paste", L"Insert a paste", +[](EditLine* line, wint_t) { return of(line).paste(); });
  el_wset(
      line_, EL_ADDFN, L"tarn-complete", L"Complete", +[](EditLine* line, wint_t) { return of(line).complete(); });
  el_wset(
      line_, EL_ADDFN, L"tarn-newline", L"Start a new line",
      +[](EditLine* line, wint_t) { return insert_text(line, "\n"); });
  for (const char* alt_enter : {"\\e\\r", "\\e\\n"}) el_set(line_, EL_BIND, alt_enter, "tarn-newline", nullptr);
  el_set(line_, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(line_, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(line_, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_set(line_, EL_BIND, "\\e[1;5C", "em-next-word", nullptr);
  el_set(line_, EL_BIND, "\\e[1;5D", "ed-prev-word", nullptr);
  el_source(line_, nullptr);
  el_set(line_, EL_BIND, "\\e[200~", "tarn-paste", nullptr);
  el_set(line_, EL_BIND, "^I", "tarn-complete", nullptr);
}

std::optional<std::string> LineEditor::read(std::string prompt) {
  prompt_ = std::move(prompt);
  el_resize(line_);
  int size = 0;
  const char* text = el_gets(line_, &size);
  if (text == nullptr || !std::string_view(text).ends_with('\n')) {
    show("\n");
    if (std::exchange(interrupted_, false)) throw Interrupted();
    return {};
  }
  const std::string_view line = text;
  return std::string(line.substr(0, line.find_last_not_of('\n') + 1));
}

// The history is a convenience, so a failure to keep it goes unmentioned.
void LineEditor::remember(const std::string& entry) {
  HistEvent event;
  std::error_code ignored;
  const std::filesystem::file_status file = std::filesystem::status(history_path_, ignored);
  if (exists(file)) {
    // Another chat may have added to it. A file that does not load as a history is never written to.
    history(history_, &event, H_CLEAR);
    const bool is_history = is_regular_file(file) && (std::filesystem::is_empty(history_path_, ignored) ||
                                                      history(history_, &event, H_LOAD, history_path_.c_str()) >= 0);
    if (!is_history) history_path_.clear();
  }
  history(history_, &event, H_ENTER, entry.c_str());
  if (history_path_.empty()) return;
  std::filesystem::create_directories(std::filesystem::path(history_path_).parent_path(), ignored);
  history(history_, &event, H_SAVE, history_path_.c_str());
}

void LineEditor::edit_externally(std::string& text) {
  leave_editing_mode();
  try {
    run_external_editor(text, fileno(Mode::screen));
  } catch (...) {
    enter_editing_mode();
    throw;
  }
  enter_editing_mode();
}

void LineEditor::show(std::string_view text) const {
  std::fwrite(text.data(), 1, text.size(), Mode::screen);
  std::fflush(Mode::screen);
}

LineEditor& LineEditor::of(EditLine* line) {
  void* self = nullptr;
  el_get(line, EL_CLIENTDATA, &self);
  return *static_cast<LineEditor*>(self);
}

int LineEditor::next_character(EditLine* line, wchar_t* character) {
  std::mbstate_t state{};
  while (const std::optional<char> byte = of(line).next_byte()) {
    const auto outcome = static_cast<std::ptrdiff_t>(std::mbrtowc(character, &*byte, 1, &state));
    if (outcome >= 0) return 1;
    if (outcome == -1) state = {};
  }
  return 0;
}

// No exception may pass through libedit, so Ctrl-C looks like the end of input until read() sees it.
std::optional<char> LineEditor::next_byte() {
  while (!interrupted_) {
    try {
      check_interrupt();
    } catch (const Interrupted&) {
      interrupted_ = true;
      break;
    }
    // The limit covers a signal that comes between the check and the wait.
    pollfd input = {STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, 250) <= 0) continue;
    char byte = 0;
    const ssize_t count = ::read(STDIN_FILENO, &byte, 1);
    if (count == 1) return byte;
    if (count == 0 || (errno != EINTR && errno != EAGAIN)) break;
  }
  return {};
}

unsigned char LineEditor::paste() {
  constexpr std::string_view kEnd = "\x1B[201~";
  std::string text;
  while (!text.ends_with(kEnd)) {
    const std::optional<char> byte = next_byte();
    if (!byte) return CC_NORM;
    if (*byte != '\0') text += *byte;
  }
  text.resize(text.size() - kEnd.size());
  el_insertstr(line_, to_valid_utf8(replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n")).c_str());
  return CC_REFRESH;
}

unsigned char LineEditor::complete() {
  const LineInfo* info = el_line(line_);
  const std::string start(info->buffer, info->cursor);
  if (!start.starts_with('/')) return insert_text(line_, "\t");
  std::vector<std::string> lines;
  try {
    lines = complete_(start);
  } catch (const std::runtime_error&) {
    return CC_ERROR;  // a folder that cannot be listed
  }
  if (lines.empty()) return CC_ERROR;
  std::string common = lines.front().substr(0, common_prefix(lines.front(), lines.back()));
  common.resize(valid_utf8_prefix(common));
  if (common.size() > start.size()) return insert_text(line_, common.substr(start.size()));
  std::string choices;
  for (const std::string& line : lines) choices += fmt::format("{}  ", trim(line.substr(start.rfind(' ') + 1)));
  show("\n" + escape_controls(choices) + "\n");
  return CC_REDISPLAY;
}

}  // namespace tarn::chat

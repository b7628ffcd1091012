#include "app/terminal/streams.h"

#include <fcntl.h>

#include <array>
#include <atomic>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/os/interruption.h"
#include "core/text_file.h"
#include "core/utf8.h"

namespace tarn {
namespace {

constexpr std::string_view kStandardInput = "standard input";

Error cannot_read(std::string_view name) {
  return {At(name), "cannot read: " + describe_errno(errno), "give the path of a text file"};
}

}  // namespace

void occupy_standard_streams() {
  // Each is opened for reading, so that input is empty and output still fails.
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void write_output(std::string_view bytes) {
  if (write_interruptibly(STDOUT_FILENO, bytes)) return;
  if (errno == EPIPE) throw OutputClosed();
  if (errno == EINTR) throw_interrupted();
  throw StreamError(fmt::format("cannot write to standard output: {}", describe_errno(errno)),
                    "send it somewhere else");
}

void write_text(std::string_view text) {
  output_is_terminal() ? write_output(escape_controls(text, "\n\t")) : write_output(text);
}

void write_json(const OrderedJson& document) { write_output(json_line(document)); }

void write_aside(std::string_view bytes) {
  // Or else each of a server's last messages would delay its end.
  static std::atomic<bool> has_stalled = false;
  if (has_stalled && is_interrupted()) return;
  has_stalled = !write_interruptibly(STDERR_FILENO, bytes) && errno == EINTR;
}

std::string input_name(const std::string& path) { return path == "-" ? std::string(kStandardInput) : path; }

Descriptor open_input(const std::string& path) {
  const int number = path == "-" ? dup(STDIN_FILENO) : open_interruptibly(path, O_RDONLY);
  if (number < 0) throw cannot_read(path);
  return Descriptor(number);
}

std::string read_input(const std::string& path) { return read_all(open_input(path), input_name(path)); }

std::string read_text_file(const std::string& path) {
  std::string text = decode_text(read_input(path));
  require_text(text, input_name(path));
  return text;
}

OrderedJson read_user_json(const std::string& path) {
  const std::string text = read_text_file(path);
  return at_place(path, [&] { return parse_user_json(text); });
}

std::string read_some(const Descriptor& file, std::string_view name) {
  std::array<char, 65536> buffer;
  const ssize_t count = read_interruptibly(file.get(), buffer);
  if (count >= 0) return {buffer.data(), static_cast<size_t>(count)};
  if (name == kStandardInput) throw StreamError(cannot_read(name));
  throw cannot_read(name);
}

std::string read_all(const Descriptor& file, std::string_view name) {
  std::string bytes;
  for (std::string more; !(more = read_some(file, name)).empty(); bytes += more) {
    if (std::ssize(bytes) + std::ssize(more) > kMaxTextBytes)
      throw Error(At(name), fmt::format("the text passes the limit of {} MiB", kMaxTextBytes / kMiB), "divide it");
  }
  return bytes;
}

bool input_is_terminal() { return isatty(STDIN_FILENO) != 0; }
bool errors_go_to_terminal() { return isatty(STDERR_FILENO) != 0; }
bool output_is_terminal() { return isatty(STDOUT_FILENO) != 0; }

}  // namespace tarn

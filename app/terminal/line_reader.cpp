#include "app/terminal/line_reader.h"

#include <poll.h>

#include <algorithm>
#include <filesystem>

#include "app/terminal/streams.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn {
namespace {

constexpr std::string_view kEndings = "\r\n";

int open_nameless() {
  std::string path = std::filesystem::temp_directory_path() / "tarn-XXXXXX";
  const int number = mkstemp(path.data());
  if (number >= 0) unlink(path.c_str());
  return number;
}

}  // namespace

LineReader::LineReader(const std::string& path, const std::string& encoding)
    : name_(input_name(path)), file_(open_input(path)), decoder_(encoding) {}

std::optional<std::string> LineReader::next() {
  std::optional<std::string> line = next_with_ending();
  if (line) line->erase(line->find_last_not_of(kEndings) + 1);
  return line;
}

std::optional<std::string> LineReader::next_with_ending() {
  if (!peek(0)) return {};
  size_t size = 0;
  while (!contains(kEndings, peek(size).value_or('\n'))) {
    const std::string_view rest = std::string_view(text_).substr(start_ + size);
    size += std::ranges::find_if(rest, [](char c) { return c == '\r' || c == '\n'; }) - rest.begin();
  }
  return take(size + (peek(size) == '\r' && peek(size + 1) == '\n' ? 2 : 1));
}

std::optional<char> LineReader::peek(size_t ahead) {
  while (start_ + ahead >= text_.size() && !at_end_) read_more();
  return start_ + ahead < text_.size() ? std::optional(text_[start_ + ahead]) : std::nullopt;
}

std::string LineReader::take(size_t size) {
  std::string taken = text_.substr(start_, size);
  start_ += taken.size();
  return taken;
}

bool LineReader::is_ready() const {
  pollfd request = {file_.get(), POLLIN, 0};
  return at_end_ || contains(trim_left(std::string_view(text_).substr(start_)), '\n') || poll(&request, 1, 0) > 0;
}

void LineReader::read_more() {
  text_.erase(0, std::exchange(start_, 0));
  const std::string bytes = read_some(file_, name_);
  at_end_ = bytes.empty();
  if (std::ssize(text_) + std::ssize(bytes) > kMaxTextBytes)
    throw StreamError(At(name_), fmt::format("a line passes the limit of {} MiB", kMaxTextBytes / kMiB),
                      "check that this is text");
  text_ += at_end_ ? decoder_.finish() : decoder_.push(bytes);
}

void require_decoded(std::string_view line) {
  if (valid_utf8_prefix(line) < line.size())
    throw Error("it is not text in UTF-8",
                "save the file as UTF-8, or name its encoding, as in --encoding windows-1252");
  if (contains(line, '\0'))
    throw Error("it has a NUL byte", "remove that, or name the file's encoding, as in --encoding utf-16le");
}

Spool::Spool(const std::string& source) : file_(open_nameless()) {
  const auto check = [&](bool succeeded) {
    if (!succeeded)
      throw Error(fmt::format("cannot copy the input: {}", describe_errno(errno)), "give a file, or set TMPDIR");
  };
  check(file_.is_open());
  const Descriptor input = open_input(source);
  for (std::string bytes; !(bytes = read_some(input, input_name(source))).empty();) check(file_.write_all(bytes));
}

}  // namespace tarn

#pragma once

#include <optional>
#include <string>

#include "core/os/descriptor.h"
#include "core/text_file.h"

namespace tarn {

// The text of a file or a pipe in any usual encoding, as it comes. It may be ill-formed UTF-8.
class LineReader {
 public:
  // "-" is standard input. `encoding` is as for TextDecoder.
  explicit LineReader(const std::string& path, const std::string& encoding = "");

  // A line without its ending, which the last may lack.
  std::optional<std::string> next();
  std::optional<std::string> next_with_ending();

  // For text that is not divided by lines.
  std::optional<char> peek(size_t ahead);
  std::string take(size_t size);

  // Whether there is text to read, or its end, without waiting.
  bool is_ready() const;

 private:
  void read_more();

  std::string name_;
  Descriptor file_;
  TextDecoder decoder_;
  std::string text_;
  size_t start_ = 0;  // of what has not been taken
  bool at_end_ = false;
};

// Throws unless a line is UTF-8 with no NUL, and names the flag that gives a file's encoding.
void require_decoded(std::string_view line);

// A copy of a pipe in a nameless temporary file, which can be read more than once.
class Spool {
 public:
  explicit Spool(const std::string& source);

  std::string path() const { return file_.path(); }

 private:
  Descriptor file_;
};

}  // namespace tarn

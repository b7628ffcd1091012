#pragma once

#include <string_view>

namespace tarn {

// Streams an answer to standard output, and its reasoning to standard error where that is a terminal.
class Printer {
 public:
  Printer();

  // The texts are not empty.
  void print_reasoning(std::string_view text);
  void print_text(std::string_view text);

  // Ends the last line.
  void finish();

 private:
  void end_reasoning();
  void show_aside(std::string_view text) const;

  bool dims_;
  bool is_reasoning_ = false;
  bool is_in_line_ = false;
};

}  // namespace tarn

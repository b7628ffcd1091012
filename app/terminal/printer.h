#pragma once

#include <optional>
#include <string_view>

#include "app/terminal/markdown/renderer.h"
#include "core/units.h"

namespace tarn {

// Streams an answer to standard output, and its reasoning to standard error where that is a terminal.
class Printer {
 public:
  // If it `renders`, a terminal gets Markdown rendered and wrapped. A pipe always gets the text unchanged.
  // `earlier_text` is the part of this answer that was printed before, if it is being continued.
  Printer(bool renders, std::string_view earlier_text);

  // The texts are not empty.
  void print_reasoning(std::string_view text);
  void print_text(std::string_view text);

  // Ends the last line.
  void finish();

  // A remark about the answer, on a line of its own, for someone who is watching.
  void print_note(std::string_view note) const;

 private:
  void end_reasoning();
  void show_aside(std::string_view text) const;

  bool dims_;
  bool is_watched_;
  std::optional<markdown::Renderer> text_renderer_;
  std::optional<markdown::Renderer> reasoning_renderer_;
  std::string repeated_text_;  // rendered, and due before the first new text
  std::optional<Stopwatch> reasoning_clock_;
  bool is_in_line_ = false;
};

}  // namespace tarn

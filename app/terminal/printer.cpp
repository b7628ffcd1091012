#include "app/terminal/printer.h"

#include "app/terminal/streams.h"
#include "core/log.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "models/text/tokenizer/reasoning_tags.h"

namespace tarn {

Printer::Printer() : dims_(environment("NO_COLOR").empty() && environment("TERM") != "dumb") {}

void Printer::print_reasoning(std::string_view text) {
  if (!std::exchange(is_reasoning_, true) && !dims_) show_aside(fmt::format("{}\n", kThinkTags.opens));
  show_aside(text);
}

void Printer::print_text(std::string_view text) {
  end_reasoning();
  write_text(text);
  is_in_line_ = !text.ends_with('\n');
}

void Printer::finish() {
  end_reasoning();
  if (is_in_line_) write_output("\n");
}

void Printer::end_reasoning() {
  if (std::exchange(is_reasoning_, false)) show_aside(dims_ ? "\n\n" : fmt::format("\n{}\n\n", kThinkTags.closes));
}

// Each piece ends its own dimming, in case the program ends before the next.
void Printer::show_aside(std::string_view text) const {
  if (!errors_go_to_terminal() || !log::shows(log::Level::kInfo)) return;
  const std::string shown = escape_controls(text, "\n\t");
  write_aside(dims_ ? "\x1B[2m" + shown + "\x1B[22m" : shown);
}

}  // namespace tarn

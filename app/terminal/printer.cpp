#include "app/terminal/printer.h"

#include <unistd.h>

#include <utility>

#include "app/terminal/streams.h"
#include "core/log.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "models/text/tokenizer/reasoning_tags.h"

namespace tarn {

Printer::Printer(bool renders, std::string_view earlier_text)
    : dims_(environment("NO_COLOR").empty() && environment("TERM") != "dumb"),
      is_watched_(errors_go_to_terminal() && log::shows(log::Level::kInfo)) {
  if (!renders || environment("TERM") == "dumb") return;
  if (is_watched_) reasoning_renderer_.emplace(/*has_colors=*/false, dims_ ? markdown::kDim : markdown::kPlain);
  if (!output_is_terminal()) return;
  text_renderer_.emplace(/*has_colors=*/dims_);
  text_renderer_->resize(window_size(STDOUT_FILENO));
  repeated_text_ = text_renderer_->resume(earlier_text);
}

void Printer::print_reasoning(std::string_view text) {
  if (!reasoning_clock_) {
    reasoning_clock_.emplace();
    if (!dims_) show_aside(fmt::format("{}\n", kThinkTags.opens));
  }
  if (!reasoning_renderer_) return show_aside(text);
  reasoning_renderer_->resize(window_size(STDERR_FILENO));
  write_aside(reasoning_renderer_->push(text));
}

void Printer::print_text(std::string_view text) {
  end_reasoning();
  if (text_renderer_) {
    // Asking each time needs no handler for SIGWINCH, and costs far less than a token.
    text_renderer_->resize(window_size(STDOUT_FILENO));
    write_output(std::exchange(repeated_text_, {}) + text_renderer_->push(text));
  } else {
    write_text(text);
    is_in_line_ = !text.ends_with('\n');
  }
}

void Printer::finish() {
  end_reasoning();
  if (text_renderer_) write_output(std::exchange(repeated_text_, {}) + text_renderer_->finish());
  if (is_in_line_) write_output("\n");
}

void Printer::print_note(std::string_view note) const { show_aside(fmt::format("[{}]\n", note)); }

void Printer::end_reasoning() {
  if (!reasoning_clock_) return;
  reasoning_renderer_ ? write_aside(reasoning_renderer_->finish()) : show_aside("\n");
  if (!dims_) show_aside(fmt::format("{}\n", kThinkTags.closes));
  print_note(fmt::format("thought for {:.1f} s", std::exchange(reasoning_clock_, std::nullopt)->seconds()));
  show_aside("\n");
}

// Each piece ends its own dimming, in case the program ends before the next.
void Printer::show_aside(std::string_view text) const {
  if (!is_watched_) return;
  const std::string shown = escape_controls(text, "\n\t");
  write_aside(dims_ ? "\x1B[2m" + shown + "\x1B[22m" : shown);
}

}  // namespace tarn

#include "app/terminal/answering.h"

#include "app/terminal/interrupt.h"
#include "app/terminal/progress.h"
#include "core/log.h"
#include "core/strings.h"

namespace tarn {
namespace {

double rate(Index tokens, double seconds) { return seconds > 0 ? static_cast<double>(tokens) / seconds : 0; }

// Appears once the prefill is seen to take over a second.
class PrefillBar {
 public:
  explicit PrefillBar(Index prompt_tokens) : end_(prompt_tokens) {}

  void update(const Batch::Run& run, double share_done) {
    if (run.first_position >= end_) return;
    start_ = std::min(start_, run.first_position);
    const double done = static_cast<double>(run.first_position - start_) + share_done * static_cast<double>(run.rows);
    const Index total = end_ - start_;
    if (clock_.seconds() > std::max(0.25, done / static_cast<double>(total)))
      bar_.show(fmt::format("reading {} tokens", total), static_cast<Index>(done), total);
  }

  void erase() { bar_.erase(); }

 private:
  Index end_;
  Index start_ = end_;
  Stopwatch clock_;
  ProgressBar bar_;
};

class Printer {
 public:
  void print(const ReasoningParser::Text& text) {
    if (!text.reasoning.empty()) {
      if (!std::exchange(is_reasoning_, true) && !dims_) show_aside(fmt::format("{}\n", kThinkTags.opens));
      show_aside(text.reasoning);
    }
    if (text.answer.empty()) return;
    end_reasoning();
    write_text(text.answer);
    is_in_line_ = !text.answer.ends_with('\n');
  }

  void finish() {
    end_reasoning();
    if (is_in_line_) write_output("\n");
  }

 private:
  void end_reasoning() {
    if (std::exchange(is_reasoning_, false)) show_aside(dims_ ? "\n\n" : fmt::format("\n{}\n\n", kThinkTags.closes));
  }

  // Each piece ends its own dimming, in case the program ends before the next.
  void show_aside(std::string_view text) const {
    if (!errors_go_to_terminal() || !log::shows(log::Level::kInfo)) return;
    const std::string shown = escape_controls(text, "\n\t");
    write_aside(dims_ ? "\x1B[2m" + shown + "\x1B[22m" : shown);
  }

  bool dims_ = environment("NO_COLOR").empty() && environment("TERM") != "dumb";
  bool is_reasoning_ = false;
  bool is_in_line_ = false;
};

// However generate() is left, the engine must not go on with the request, nor call what was in its scope.
struct Submitted {
  ~Submitted() {
    engine.cancel(id);
    engine.set_progress_callback({});
  }

  Engine& engine;
  RequestId id;
};

}  // namespace

double Answer::prefill_rate() const { return rate(prompt_tokens - reply.reused(), first_token_seconds); }
double Answer::decode_rate() const { return rate(tokens() - 1, decode_seconds); }

void Answer::log_speed() const {
  log::info("prefill: {} tokens ({} more were cached), {:.1f} a second; decode: {} tokens, {:.1f} a second",
            prompt_tokens - reply.reused(), reply.reused(), prefill_rate(), tokens(), decode_rate());
}

Answer generate(Engine& engine, const EngineRequest& request, OutputProcessor reply, bool prints) {
  Answer answer = {std::move(reply), std::ssize(request.prompt)};
  Printer printer;
  PrefillBar bar(answer.prompt_tokens);
  const Stopwatch clock;
  const Submitted submitted = {engine, engine.submit(request)};
  engine.set_progress_callback([&](const Batch& step, double share_done) {
    check_interrupt();
    bar.update(step.runs.front(), share_done);
  });
  try {
    engine.finish([&](const TokenEvent& event) {
      bar.erase();
      if (answer.tokens() == 0) answer.first_token_seconds = clock.seconds();
      answer.decode_seconds = answer.tokens() == 0 ? 0 : clock.seconds() - answer.first_token_seconds;
      const ReasoningParser::Text text = answer.reply.add(event);
      if (prints) printer.print(text);
      if (answer.reply.stopped()) engine.cancel(event.request);
    });
  } catch (const Interrupted&) {
    answer.interrupted = true;
    bar.erase();
  }
  const ReasoningParser::Text rest = answer.reply.finish();
  if (prints) printer.print(rest);
  printer.finish();

  const bool ran_out = !answer.interrupted && !answer.reply.stopped();
  answer.filled_context = ran_out && answer.tokens() < request.max_new_tokens;
  if (ran_out && !answer.filled_context && answer.reply.text().answer.empty() && !answer.reply.text().reasoning.empty())
    log::warn("the model was still reasoning after {} tokens; raise -n, or give --think off", answer.tokens());
  return answer;
}

}  // namespace tarn

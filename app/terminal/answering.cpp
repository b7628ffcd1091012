#include "app/terminal/answering.h"

#include <cmath>

#include "app/terminal/interrupt.h"
#include "app/terminal/printer.h"
#include "app/terminal/progress.h"
#include "core/log.h"

namespace tarn {
namespace {

double rate(Index tokens, double seconds) { return seconds > 0 ? static_cast<double>(tokens) / seconds : 0; }

// Shows a request's events as they come, and gathers and times its answer.
class AnswerView {
 public:
  AnswerView(const RequestHandle& handle, Answer& answer, const PrintOptions& options)
      : handle_(handle),
        answer_(answer),
        options_(options),
        printer_(options.prints && options.renders, options.earlier_text) {}

  void read() {
    while (std::optional<Event> next = handle_.next()) {
      if (const auto* progress = std::get_if<event::Progress>(&*next)) {
        show(*progress);
      } else {
        show(*next);
        answer_.completion.add(std::move(*next));
      }
    }
  }

  // A full context gets a warning instead of the mark.
  void finish() {
    print([&] { printer_.finish(); });
    if (!options_.prints || options_.how_to_go_on.empty() || answer_.tokens() == 0) return;
    if (answer_.is_interrupted()) printer_.print_note("interrupted");
    if (answer_.completion.finish_reason == FinishReason::kLength)
      printer_.print_note(
          fmt::format("cut short at {}; {}", count_of(answer_.tokens(), "token"), options_.how_to_go_on));
  }

 private:
  // An interrupt may come while a write waits for a slow terminal. That ends the answer too, and must not lose it.
  void print(FunctionRef<void()> write) {
    try {
      if (options_.prints) write();
    } catch (const Interrupted&) {
      options_.prints = false;
      handle_.cancel();
    }
  }

  // The bar appears once the prefill is seen to take over a second.
  void show(event::Progress progress) {
    const double share = progress.computed / static_cast<double>(progress.total), seconds = clock_.seconds();
    if (share <= 0 || seconds < std::max(0.25, share)) return;
    bar_.show(fmt::format("reading {} tokens, {:.0f} s left", progress.total, std::ceil(seconds / share - seconds)),
              static_cast<Index>(progress.computed), progress.total);
  }

  void show(const Event& news) {
    bar_.erase();
    if (std::holds_alternative<event::Sampled>(news)) {
      if (answer_.tokens() == 0) answer_.first_token_seconds = clock_.seconds();
      answer_.decode_seconds = answer_.tokens() == 0 ? 0 : clock_.seconds() - answer_.first_token_seconds;
    }
    print([&] {
      if (const auto* reasoning = std::get_if<event::Reasoning>(&news)) printer_.print_reasoning(reasoning->text);
      if (const auto* text = std::get_if<event::Text>(&news)) printer_.print_text(text->text);
    });
  }

  const RequestHandle& handle_;
  Answer& answer_;
  PrintOptions options_;
  Stopwatch clock_;
  ProgressBar bar_;
  Printer printer_;
};

}  // namespace

double Answer::prefill_rate() const { return rate(prompt_tokens - completion.cached_tokens, first_token_seconds); }
double Answer::decode_rate() const { return rate(tokens() - 1, decode_seconds); }

void Answer::log_speed() const {
  log::info("prefill: {} tokens ({} more were cached), {:.1f} a second; decode: {} tokens, {:.1f} a second",
            prompt_tokens - completion.cached_tokens, completion.cached_tokens, prefill_rate(), tokens(),
            decode_rate());
}

Answer generate(Service& service, PreparedRequest request, const PrintOptions& options) {
  Answer answer = {{}, request.prompt_tokens()};
  const Completion& completion = answer.completion;
  const RequestHandle handle = service.submit(std::move(request));
  AnswerView view(handle, answer, options);
  const auto between_layers = [&] {
    check_interrupt();
    view.read();
  };
  while (!completion.has_ended()) {
    try {
      service.step({}, between_layers);
    } catch (const Interrupted&) {
      handle.cancel();
    }
    view.read();
  }
  view.finish();

  if (completion.error) throw Error(*completion.error);
  if (completion.is_cut_in_reasoning()) {
    log::warn(
        "there is no answer, as the model was still reasoning after {} tokens; raise {}, or give a --reasoning-budget "
        "well below that",
        answer.tokens(), answer.has_filled_context() ? "-c" : "-n");
  }
  return answer;
}

}  // namespace tarn

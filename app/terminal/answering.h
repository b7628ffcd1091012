#pragma once

#include "models/service/completion.h"
#include "models/service/service.h"

// One answer for someone who is waiting for it.
namespace tarn {

struct Answer {
  Completion completion;
  Index prompt_tokens = 0;
  double first_token_seconds = 0;
  double decode_seconds = 0;

  Index tokens() const { return std::ssize(completion.tokens); }
  bool is_interrupted() const { return completion.finish_reason == FinishReason::kCancelled; }
  bool has_filled_context() const { return completion.finish_reason == FinishReason::kContextFull; }
  double prefill_rate() const;  // of the tokens computed
  double decode_rate() const;
  void log_speed() const;
};

struct PrintOptions {
  bool prints = true;   // the answer to standard output, and the reasoning to standard error where that is a terminal
  bool renders = true;  // Markdown, on a terminal
  std::string_view earlier_text = {};  // of an answer that is being continued
  std::string_view how_to_go_on = {};  // for the mark after an answer that is cut short; without it there is no mark
};

// Steps the service until this request has ended, with a progress bar for a long prefill. Throws if the request fails.
Answer generate(Service& service, PreparedRequest request, const PrintOptions& options);

}  // namespace tarn

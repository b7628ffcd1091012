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

// Steps the service until this request has ended, with a progress bar for a long prefill. If it `prints`, the answer
// streams to standard output, and the reasoning to standard error where that is a terminal. Throws if the request
// fails.
Answer generate(Service& service, PreparedRequest request, bool prints);

}  // namespace tarn

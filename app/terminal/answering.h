#pragma once

#include "app/terminal/streams.h"
#include "models/service/output_processor.h"

// One answer for someone who is waiting for it.
namespace tarn {

struct Answer {
  OutputProcessor reply;
  Index prompt_tokens = 0;
  double first_token_seconds = 0;
  double decode_seconds = 0;
  bool interrupted = false;
  bool filled_context = false;

  Index tokens() const { return std::ssize(reply.ids()); }
  double prefill_rate() const;  // of the tokens computed
  double decode_rate() const;
  void log_speed() const;
};

// With a progress bar for a long prefill. If it `prints`, the answer streams to standard output, and the reasoning to
// standard error where that is a terminal.
Answer generate(Engine& engine, const EngineRequest& request, OutputProcessor reply, bool prints);

}  // namespace tarn

#include "app/commands/batch/check.h"

#include "app/commands/batch/input/input.h"
#include "app/commands/batch/lines.h"
#include "app/terminal/streams.h"
#include "core/log.h"
#include "core/units.h"

namespace tarn::batch {

ExitStatus check(const Source& source, const Job& job, bool as_json) {
  const Planner planner(job.model, job.defaults(), job.is_raw, job.load.engine.context);
  Index requests = 0;
  Index failed = 0;
  Index given = 0;
  Index longest = 0;
  Index max_new = 0;
  for (Input input(source); const std::optional<Entry> entry = input.next(); ++requests) {
    if (entry->is_past_limit) break;
    try {
      const Task task = planner.plan(*entry);
      given += task.exchange->usage({}).prompt;
      for (const PreparedRequest& request : task.requests) {
        longest = std::max(longest, request.prompt_tokens());
        max_new += std::min(request.engine.max_new_tokens, planner.context() - request.prompt_tokens());
      }
    } catch (const Error& failure) {
      ++failed;
      log::write(log::Level::kError,
                 fmt::format("{}: {}", input_name(source.options().path), describe(*entry, failure)));
    }
  }
  if (as_json) {
    write_json({{"requests", requests},
                {"failed", failed},
                {"prompt_tokens", given},
                {"longest_prompt_tokens", longest},
                {"max_completion_tokens", max_new}});
  } else {
    write_output(fmt::format("{}, of which {} would fail; {} tokens in, {} in the longest prompt; at most {} out\n",
                             count_of(requests, "request"), failed, given, longest, max_new));
  }
  return failed > 0 ? kPartlyFailed : kDone;
}

}  // namespace tarn::batch

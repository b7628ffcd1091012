#include "app/commands/batch/job_stats.h"

#include <nlohmann/json.hpp>

#include "app/api/common/json_writer.h"
#include "core/log.h"

namespace tarn::batch {
namespace {

constexpr Index kFailuresToLog = 10;

std::string format_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 1 : 0);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

void JobStats::show_progress() {
  const double seconds = clock_.seconds();
  const bool has_bar = requests && errors_go_to_terminal();
  if (seconds < std::max(next_report_, has_bar ? 0.2 : 5)) return;
  next_report_ = seconds + (has_bar ? 0.2 : std::min(seconds, 60.0));
  const Index all_done = done_before + done;
  std::string text = fmt::format("{}{} done, {:.0f} tokens/s", all_done, requests ? fmt::format("/{}", *requests) : "",
                                 static_cast<double>(completion_tokens) / seconds);
  if (requests && done > 0) {
    text += fmt::format(
        ", {} left", format_duration(seconds / static_cast<double>(done) * static_cast<double>(*requests - all_done)));
  }
  if (failed > 0) text += fmt::format(", {} failed", failed);
  has_bar ? bar_.show(text, all_done, *requests) : log::info("{}", text);
}

void JobStats::add(const Outcome& outcome) {
  ++done;
  truncated += outcome.is_truncated ? 1 : 0;
  labels.add(outcome);
  if (!outcome.error) return;
  ++failed;
  if (++failures_logged_ > kFailuresToLog) return;
  bar_.erase();
  log::warn("{}{}", *outcome.error,
            failures_logged_ == kFailuresToLog ? " (further failures are only in the output)" : "");
}

void JobStats::log_summary(bool is_finished) {
  bar_.erase();
  const double seconds = clock_.seconds();
  log::info("{} done{}, {} failed, {} cut short; {} tokens in ({} cached) and {} out in {}, {:.0f} out a second",
            count_of(done_before + done, "request"), done_before > 0 ? fmt::format(" ({} earlier)", done_before) : "",
            failed, truncated, prompt_tokens, cached_tokens, completion_tokens, format_duration(seconds),
            static_cast<double>(completion_tokens) / seconds);
  labels.log();
  if (unfinished_json > 0)
    log::warn("{} ran out of tokens, and may not satisfy the schema; raise -n or max_tokens, and give --redo truncated",
              count_of(unfinished_json, "answer"));
  if (unfinished_reasoning > 0)
    log::warn(
        "{} ran out of tokens while the model was still reasoning; give a --reasoning-budget, or raise -n or "
        "max_tokens and give --redo truncated",
        count_of(unfinished_reasoning, "answer"));
  if (is_finished && done == 0 && done_before > 0) log::info("nothing was left to do; --overwrite starts afresh");
  if (!is_finished) log::info("interrupted; with a file for -o, the same command goes on from here");
}

OrderedJson JobStats::to_json() const {
  OrderedJson summary = api::object_of({{"requests", done_before + done},
                                        {"resumed", done_before},
                                        {"failed", failed},
                                        {"truncated", truncated},
                                        {"prompt_tokens", prompt_tokens},
                                        {"cached_tokens", cached_tokens},
                                        {"completion_tokens", completion_tokens},
                                        {"seconds", clock_.seconds()}});
  labels.add_to(summary);
  return summary;
}

}  // namespace tarn::batch

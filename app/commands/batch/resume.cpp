#include "app/commands/batch/resume.h"

namespace tarn::batch {
namespace {

std::optional<Error> conflict_with_earlier(const Identity& identity, Redo redo) {
  if (!identity.earlier) return {};
  const auto made_with = [](const std::string& what, const std::string& remedy) {
    return Error("its answers were made with " + what, remedy + ", or give another -o, or --overwrite");
  };
  if (const std::string difference = identity.stamp.difference_from(*identity.earlier); !difference.empty())
    return made_with(difference, "repeat that command to resume");
  if (!identity.stamp.details || !identity.earlier->details) return {};
  const TokenLimits now = identity.stamp.details->limits;
  const TokenLimits then = identity.earlier->details->limits;
  if (now.raised_to(then) != now) return made_with(then.flags_unlike(now), "give at least that");
  if (now == then || redo.any()) return {};
  return made_with(then.flags_unlike(now), "add --redo truncated or --redo failed to go on with a higher limit");
}

}  // namespace

bool can_resume(const Identity& identity, const Source& source, Answers& earlier) {
  if (conflict_with_earlier(identity, {})) return false;
  for (Input input(source); const std::optional<Entry> entry = input.next();) earlier.claim(*entry);
  return !earlier.first_stray();
}

bool resume(const Identity& identity, const Source& source, Redo redo, Answers& earlier, Tally& tally) {
  if (const std::optional<Error> conflict = conflict_with_earlier(identity, redo))
    throw conflict->within(earlier.path());
  if (!source.can_be_read_again()) return true;
  // Their requests may have been corrected since, so they need not match the input.
  earlier.forget(
      [&](const Answers::Line& line) { return line.has_failed ? redo.failed : line.is_truncated && redo.truncated; });

  bool is_in_order = true;
  Index last_line = 0;
  Index entries = 0;
  Index requests = 0;
  for (Input input(source); const std::optional<Entry> entry = input.next(); ++entries) {
    const Answers::Line* line = earlier.claim(*entry);
    if (line != nullptr || !entry->is_past_limit) ++requests;
    if (line == nullptr) continue;
    is_in_order = is_in_order && tally.done_before == entries && std::exchange(last_line, line->number) < line->number;
    ++tally.done_before;
    tally.failed += line->has_failed ? 1 : 0;
    tally.truncated += line->is_truncated ? 1 : 0;
    if (!tally.labels.empty()) tally.labels.add(Outcome(parse_output_line(earlier.text_of(*line))));
  }
  tally.requests = requests;
  if (const std::optional<Index> stray = earlier.first_stray()) {
    throw Error(At(earlier.path()), fmt::format("line {} answers a request of another input or shard", *stray),
                "give another -o, or --overwrite, or delete that line");
  }
  return is_in_order;
}

}  // namespace tarn::batch

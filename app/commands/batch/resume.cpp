#include "app/commands/batch/resume.h"

#include <unordered_set>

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

// Their requests may have been corrected since, and so match no entry. A truncated answer is still worth something, so
// its custom_id at least must be in the input.
void forget_those_to_redo(const Source& source, Redo redo, Answers& earlier) {
  std::unordered_set<std::string> ids;
  std::unordered_set<std::uint64_t> keys_past_limit;
  for (Input input(source); const std::optional<Entry> entry = input.next();) {
    ids.insert(entry->custom_id);
    if (earlier.claim(*entry) != nullptr && entry->is_past_limit) keys_past_limit.insert(entry->key);
  }
  earlier.forget([&](const Answers::Line& line) {
    if (keys_past_limit.contains(line.key)) return false;
    if (line.has_failed) return redo.failed;
    return redo.truncated && line.is_truncated && (line.is_claimed || ids.contains(earlier.custom_id_of(line)));
  });
}

}  // namespace

bool can_resume(const Identity& identity, const Source& source, Answers& earlier) {
  if (conflict_with_earlier(identity, {})) return false;
  for (Input input(source); const std::optional<Entry> entry = input.next();) earlier.claim(*entry);
  return earlier.first_stray() == nullptr;
}

bool resume(const Identity& identity, const Source& source, Redo redo, Answers& earlier, JobStats& stats) {
  if (const std::optional<Error> conflict = conflict_with_earlier(identity, redo))
    throw conflict->within(earlier.path());
  if (!source.can_be_read_again()) return true;
  if (redo.any()) forget_those_to_redo(source, redo, earlier);

  bool is_in_order = true;
  Index last_line = 0;
  Index entries = 0;
  Index requests = 0;
  for (Input input(source); const std::optional<Entry> entry = input.next(); ++entries) {
    const Answers::Line* line = earlier.claim(*entry);
    if (line != nullptr || !entry->is_past_limit) ++requests;
    if (line == nullptr) continue;
    is_in_order = is_in_order && stats.done_before == entries && std::exchange(last_line, line->number) < line->number;
    ++stats.done_before;
    stats.failed += line->has_failed ? 1 : 0;
    stats.truncated += line->is_truncated ? 1 : 0;
    if (!stats.labels.empty()) stats.labels.add(Outcome(parse_output_line(earlier.text_of(*line))));
  }
  stats.requests = requests;
  if (const Answers::Line* stray = earlier.first_stray()) {
    throw Error(
        At(earlier.path()),
        fmt::format(
            "line {} answers a request of another input or shard, or else '{:.80}' has been changed, moved or removed",
            stray->number, earlier.custom_id_of(*stray)),
        stray->has_failed ? "if you have corrected it, give --redo failed; or else another -o, or --overwrite"
                          : "give another -o, or --overwrite, or delete that line");
  }
  return is_in_order;
}

}  // namespace tarn::batch

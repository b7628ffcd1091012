#include "app/commands/chat/snapshot.h"

#include <filesystem>

#include "app/cli/file_uses.h"
#include "core/error.h"
#include "core/log.h"
#include "core/units.h"

namespace tarn::chat {
namespace {

constexpr Index kLargeSnapshotBytes = 64 * kMiB;

}  // namespace

Snapshot::Snapshot(const std::string& chat_path, ChatModel& model)
    : model_(model), path_(chat_path + ".tarn-kv"), file_(path_, model.cache_identity()) {
  cli::claim_output("the chat's snapshot", path_);
}

Index Snapshot::load() { return file_.load(model_.service().engine().cache()); }

void Snapshot::save(const Conversation& conversation) {
  if (has_failed_) return;
  // As the next prompt will have them: a template may drop the last answer's reasoning once another message follows.
  Conversation next = conversation.without_dropped_turns();
  if (next.turns() > 0) next.add(make_message("user", "."));
  try {
    file_.save(model_.service().engine().cache(), model_.tokens_of(next));
    mention_if_large();
  } catch (const Error& error) {
    log::warn("{}; the chat itself is saved, but resuming it will take longer", error.what());
    has_failed_ = true;
  }
}

void Snapshot::mention_if_large() {
  std::error_code failure;
  const auto bytes = static_cast<Index>(std::filesystem::file_size(path_, failure));
  if (failure || bytes < kLargeSnapshotBytes || std::exchange(has_mentioned_size_, true)) return;
  log::info("{} takes {}; it is a cache that makes resuming quicker, so you may delete it, or give --no-snapshot",
            path_, format_bytes(bytes));
}

}  // namespace tarn::chat

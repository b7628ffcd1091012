#include "app/commands/chat/saved_copy.h"

#include <filesystem>
#include <optional>

#include "app/commands/chat/session_file.h"
#include "app/commands/chat/transcript.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/atomic_file.h"
#include "core/strings.h"

namespace tarn::chat {
namespace {

bool names_markdown(const std::string& path) {
  const std::string extension = ascii_lower(std::filesystem::path(path).extension().string());
  return extension == ".md" || extension == ".markdown";
}

}  // namespace

SavedAs save_copy(const std::string& path, const Conversation& conversation, const std::string& model) {
  const std::optional<std::string> older = contents_of(path);
  const bool held_chat = older && Conversation::is_saved_chat(*older);
  const bool as_transcript = names_markdown(path) && !held_chat;
  if (older && !held_chat && !(as_transcript && is_transcript(*older)))
    throw Error(At(path), "this version of tarn did not save that file, so it is left as it is", "give another name");
  write_file(path, as_transcript ? transcript_of(conversation.messages(), model) : conversation.to_text(model));
  if (older) log::info("{} held an earlier {}, which is replaced", path, held_chat ? "chat" : "transcript");
  if (held_chat && names_markdown(path)) log::info("{} stays a saved chat in JSON; give a new name for Markdown", path);
  return as_transcript ? SavedAs::kTranscript : SavedAs::kChat;
}

}  // namespace tarn::chat

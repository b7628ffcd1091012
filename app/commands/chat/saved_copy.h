#pragma once

#include <string>

#include "app/commands/chat/conversation.h"

namespace tarn::chat {

enum class SavedAs { kChat, kTranscript };

// Writes the file of /save. A name that ends in .md gets a transcript, unless it already holds a saved chat. Throws,
// and leaves the file alone, if it holds anything but an earlier copy of the same kind.
SavedAs save_copy(const std::string& path, const Conversation& conversation, const std::string& model);

}  // namespace tarn::chat

#pragma once

#include <string>

#include "app/commands/chat/chat_model.h"
#include "models/runtime/cache/prompt_cache_file.h"

namespace tarn::chat {

// The KV cache of a saved chat, in a file beside it, so that resuming needs no prefill.
class Snapshot {
 public:
  // The model must stay loaded while this lives. Throws if the command has another use for the file.
  Snapshot(const std::string& chat_path, ChatModel& model);

  // Into the prefix cache. Returns how many tokens it had.
  Index load();

  // It says so once if the file is large. After a failure it warns, and tries no more.
  void save(const Conversation& conversation);

 private:
  void mention_if_large();

  ChatModel& model_;
  std::string path_;
  PromptCacheFile file_;
  bool has_failed_ = false;
  bool has_mentioned_size_ = false;
};

}  // namespace tarn::chat

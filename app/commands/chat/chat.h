#pragma once

#include "app/commands/chat/conversation.h"
#include "app/loaded_model.h"
#include "app/prompter.h"
#include "app/terminal/answering.h"
#include "models/runtime/cache/prompt_cache_file.h"

namespace tarn::chat {

// A model and the conversation with it. A call that throws leaves the conversation as it was.
class Chat {
 public:
  // Loads the model, and any --session.
  explicit Chat(const Options& options);

  const Conversation& conversation() const { return conversation_; }
  Prompter& prompter() { return prompter_; }

  // Changes the conversation, and with it the session's file.
  void edit(FunctionRef<void(Conversation&)> change);

  // Both print the answer as it comes.
  void say(const std::string& text);
  void retry();

  // Both take back a message that is still unanswered, and undo() then nothing else.
  void undo();
  void clear();

  void save(const std::string& path);
  void load(const std::string& path);

  void log_stats();
  JsonOutput report() const;  // for --json

  // Whether the session's file lags behind the conversation.
  bool is_unsaved() const { return is_unsaved_; }

 private:
  Conversation adopt(Conversation conversation) const;
  bool answer(Conversation next, Index seed);
  Prompt fit(Conversation& conversation);
  Prompt render(const Conversation& conversation, Index dropped_turns);
  std::vector<Token> tokens_of(const Conversation& conversation);
  void replace(Conversation next);
  void write_session();
  std::optional<PromptCacheFile> snapshot_beside(const std::string& path);
  void save_snapshot(std::optional<PromptCacheFile>& snapshot);
  Index context() const { return loaded_.engine_options().context; }

  const Options& options_;
  std::optional<std::string> session_text_;  // as this process last saw the file
  Conversation conversation_;
  std::string model_path_;
  Checkpoint checkpoint_;
  Prompter prompter_;
  LoadedModel loaded_;
  Engine engine_;
  std::optional<Checksum> identity_;  // of snapshots
  std::optional<PromptCacheFile> session_snapshot_;
  bool is_unsaved_ = false;
  std::optional<std::string> unanswered_;  // a message whose answer was stopped before its first word
  Index retries_ = 0;
  std::optional<Answer> last_answer_;
  JsonOutput turn_reports_ = JsonOutput::array();
};

}  // namespace tarn::chat

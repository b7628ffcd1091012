#pragma once

#include "app/commands/chat/session_file.h"
#include "app/terminal/answering.h"
#include "models/runtime/cache/prompt_cache_file.h"

namespace tarn::chat {

struct ChatOptions {
  Settings settings;  // those of the flags, which win over what was saved
  std::optional<std::string> system_prompt;
  TokenizerOptions tokenizer;
  bool keeps_snapshots;  // of the KV cache, beside a saved chat
  bool as_json;
  bool renders;  // Markdown, on a terminal
  bool shows_stats;
};

// A model and the conversation with it. A call that throws leaves the conversation as it was.
class Chat {
 public:
  // Loads the weights, and goes on from `conversation`, which any session holds. The model must outlive it.
  Chat(const Model& model, const LoadOptions& load, ChatOptions options, std::optional<SessionFile> session,
       Conversation conversation);

  const Conversation& conversation() const { return conversation_; }
  const Model& model() const { return model_; }
  const ChatOptions& options() const { return options_; }
  std::string system_prompt() const { return conversation_.system_prompt(model_.input_processor().system_prompt()); }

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
  OrderedJson report() const;  // for --json

  // Whether the session's file lags behind the conversation.
  bool is_unsaved() const { return is_unsaved_; }

 private:
  using SessionWrite = void (SessionFile::*)(const Conversation&, const std::string& model);

  Conversation adopt(Conversation conversation) const;
  std::optional<OrderedJson> answer(Conversation& asked, Index seed, Index dropped_earlier);
  Prompt fit(Conversation& conversation) const;
  Prompt render(const Conversation& conversation, Index dropped_turns) const;
  Request request_for(const Conversation& conversation, Index dropped_turns) const;
  std::vector<Token> tokens_of(const Conversation& conversation) const;
  void replace(Conversation next);
  void update_session(SessionWrite write);
  void write_session(SessionWrite write);
  std::optional<PromptCacheFile> snapshot_beside(const std::string& path);
  void save_snapshot(std::optional<PromptCacheFile>& snapshot);
  Index context() const { return service_.engine_options().context; }

  const Model& model_;
  RunnerOptions runner_options_;
  ChatOptions options_;
  std::tm date_ = today();  // a new one at midnight would change the prompt, and so miss the prefix cache
  std::optional<SessionFile> session_;
  Service service_;
  Conversation conversation_;
  mutable Tokenizer::Memo last_prompt_;
  std::optional<Checksum> identity_;  // of snapshots
  std::optional<PromptCacheFile> session_snapshot_;
  bool is_unsaved_ = false;
  std::optional<std::string> unanswered_;  // a message whose answer was stopped before its first word
  Index retries_ = 0;
  std::optional<Answer> last_answer_;
  OrderedJson turn_reports_ = OrderedJson::array();
};

}  // namespace tarn::chat

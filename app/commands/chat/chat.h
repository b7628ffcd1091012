#pragma once

#include <memory>
#include <optional>
#include <string>

#include "app/commands/chat/chat_model.h"
#include "app/commands/chat/reply.h"
#include "app/commands/chat/saved_copy.h"
#include "app/commands/chat/session_file.h"
#include "app/commands/chat/snapshot.h"
#include "app/terminal/answering.h"

namespace tarn::chat {

struct ChatOptions {
  std::string model;  // the one to start with
  Settings settings;  // those of the flags, which win over what was saved
  std::optional<std::string> system_prompt;
  TokenizerOptions tokenizer;
  bool keeps_snapshots;
  bool as_json;
  bool renders;  // Markdown, on a terminal
  bool shows_stats;
};

// A model and the conversation with it. A call that throws leaves the conversation as it was.
class Chat {
 public:
  // Loads the model, and goes on from `conversation`, which any session holds. The opener must outlive it.
  Chat(ModelOpener& opener, ChatOptions options, std::optional<SessionFile> session, Conversation conversation);

  const Conversation& conversation() const { return conversation_; }
  const ChatModel& model() const { return *model_; }
  const ChatOptions& options() const { return options_; }
  std::string system_prompt() const { return conversation_.system_prompt(model_->input_processor().system_prompt()); }

  // The user's, answered or not. Throws if there is none.
  std::string last_message() const;

  // Changes the conversation, and with it the session's file.
  void change(FunctionRef<void(Conversation&)> apply);

  // These print the answer as it comes.
  void say(const std::string& text);
  void replace_last_message(const std::string& text);
  void retry();
  void continue_answer();

  // Both take back a message that is still unanswered, and undo() then nothing else.
  void undo();
  void clear();

  // Only one model's weights are in memory at a time. If the new one fails to load, the old one is loaded again.
  void switch_model(const std::string& name);

  SavedAs save(const std::string& path);
  void load(const std::string& path);

  void log_stats();
  OrderedJson report() const;  // for --json

  // Whether the session's file lags behind the conversation.
  bool is_unsaved() const { return is_unsaved_; }

 private:
  using SessionWrite = void (SessionFile::*)(const Conversation&, const std::string& model);

  // A message that is not in the conversation, as it has no answer yet, or one that was stopped before its first word.
  struct Unanswered {
    std::string text;
    Reply reply;
    bool replaces_last = false;  // the last turn stays until this has an answer
  };

  Index seed() const { return *conversation_.settings.seed; }
  void ask(Unanswered message);
  Reply answer(Conversation& asked, Reply reply, Index dropped_earlier = 0);
  OrderedJson keep(Reply reply);
  Conversation adopt(Conversation conversation) const;
  void adapt_to_model(Conversation& conversation) const;
  Index load_model(ChatModel& model);
  void replace(Conversation next);
  void update_session(SessionWrite write);
  void write_session(SessionWrite write);

  ModelOpener& opener_;
  ChatOptions options_;
  std::unique_ptr<ChatModel> model_;
  std::optional<SessionFile> session_;
  std::optional<Snapshot> session_snapshot_;
  Conversation conversation_;
  bool is_unsaved_ = false;
  std::optional<Unanswered> unanswered_;
  std::optional<Reply> last_reply_;  // the newest that went into the conversation, which may since have lost it
  Index retries_ = 0;
  std::optional<Answer> last_answer_;  // for its speed
  OrderedJson turn_reports_ = OrderedJson::array();
};

}  // namespace tarn::chat

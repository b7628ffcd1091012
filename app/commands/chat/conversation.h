#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/io/common/json_file.h"
#include "models/service/messages.h"
#include "models/service/request.h"

namespace tarn::chat {

// A message's content, and any reasoning.
ReasoningParser::Text text_of(const OrderedJson& message);

// All that a saved chat holds. A turn is a user's message and whatever follows it.
class Conversation {
 public:
  Settings settings;                  // the seed, and those that the user has chosen
  Index dropped_turns = 0;            // the oldest, which the model no longer sees
  Index context = 0;                  // that they did not fit
  bool has_no_system_prompt = false;  // by the user's choice, and so not the model's own either

  OrderedJson other_keys = OrderedJson::object();  // of the file that it came from

  // Whether this is a file that tarn wrote, in a version that it knows.
  static bool is_saved_chat(std::string_view text);

  // Also takes a bare list of messages, or any object with one, and a file whose last turn was written only in part.
  static Conversation read(const std::string& path);

  // A saved chat is its heading, its messages and kEnding, so that a turn can be added without rewriting the rest.
  static constexpr std::string_view kEnding = "\n  ]\n}\n";
  // A shorter file costs little to replace, and then no reader can ever find it half written.
  static constexpr size_t kMinBytesToExtend = 1 << 16;
  std::string heading(const std::string& model) const;
  std::string messages_text(Index first) const;
  std::string to_text(const std::string& model) const { return heading(model) + messages_text(0).append(kEnding); }

  const OrderedJson& messages() const { return messages_; }
  void add(OrderedJson message);

  Index turns() const { return std::ssize(turn_starts_); }

  // The system prompt, and the turns after the first `dropped`.
  ChatInput visible_part(Index dropped) const;
  // A conversation of only what the model still sees. Unlike a copy, it costs no more as the chat goes on.
  Conversation without_dropped_turns() const;

  // That which the model sees, if `models_own` is its default.
  std::string system_prompt(const std::string& models_own) const;
  void set_system_prompt(const std::string& text);  // empty for none

  // Leaves the system prompt.
  void remove_all_turns();

  // For these there must be a turn.
  const OrderedJson& last_question() const { return messages_[turn_starts_.back()]; }
  OrderedJson remove_last_turn();    // returns the user's message
  OrderedJson remove_last_answer();  // returns it, or an empty one if the assistant did not speak last

 private:
  static Conversation from_json(const OrderedJson& document);
  void set_messages(OrderedJson messages);
  void keep_first(Index count);
  bool starts_with_system_prompt() const { return !messages_.empty() && is_system(messages_[0]); }

  OrderedJson messages_ = OrderedJson::array();
  std::vector<Index> turn_starts_;  // these two are positions in messages_
  std::vector<Index> system_messages_;
};

}  // namespace tarn::chat

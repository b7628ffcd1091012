#pragma once

#include "app/terminal/streams.h"
#include "models/io/common/json_file.h"
#include "models/service/messages.h"
#include "models/service/request.h"

namespace tarn::chat {

// All that a saved chat holds. A turn is a user's message and whatever follows it.
struct Conversation {
  OrderedJson messages = OrderedJson::array();
  Settings settings;                  // the seed, and those that the user has chosen
  Index dropped_turns = 0;            // the oldest, which the model no longer sees
  Index context = 0;                  // that they did not fit
  bool has_no_system_prompt = false;  // by the user's choice, and so not the model's own either

  OrderedJson other_keys = OrderedJson::object();  // of the file that it came from

  // Whether this is a file that tarn wrote, in a version that it knows.
  static bool is_saved_chat(std::string_view text);

  // Also takes a bare list of messages, or any object with one.
  static Conversation read(const std::string& path);
  std::string to_text(const std::string& model) const;

  Index turns() const { return std::ssize(turn_starts()); }

  // The system prompt, and the turns after the first `dropped`.
  ChatInput visible_part(Index dropped) const;

  // That which the model sees, if `models_own` is its default.
  std::string system_prompt(const std::string& models_own) const;
  void set_system_prompt(const std::string& text);  // empty for none

  // Leaves the system prompt.
  void remove_all_turns();

  // Returns the user's message. There must be a turn.
  OrderedJson remove_last_turn();

 private:
  std::vector<Index> turn_starts() const;
};

}  // namespace tarn::chat

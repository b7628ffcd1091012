#pragma once

#include "app/settings.h"
#include "app/user_json.h"

namespace tarn::chat {

// All that a saved chat holds. A turn is a user's message and whatever follows it.
struct Conversation {
  JsonOutput messages = JsonOutput::array();
  Settings settings;        // the seed, and those that the user has chosen
  Index dropped_turns = 0;  // the oldest, which the model no longer sees
  Index context = 0;        // that they did not fit

  JsonOutput other_keys = JsonOutput::object();  // of the file that it came from

  // Whether this is a file that tarn wrote, in a version that it knows.
  static bool is_saved_chat(std::string_view text);

  // Also takes a bare list of messages, or any object with one.
  static Conversation read(const std::string& path);
  std::string to_text(const std::string& model) const;

  Index turns() const { return std::ssize(turn_starts()); }

  // The system prompt, and the turns after the first `dropped`.
  JsonOutput visible_messages(Index dropped) const;

  std::string system_prompt() const;
  void set_system_prompt(const std::string& text);  // empty for none

  // Returns the user's message. There must be a turn.
  JsonOutput remove_last_turn();

 private:
  std::vector<Index> turn_starts() const;
};

}  // namespace tarn::chat

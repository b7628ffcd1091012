#include "app/commands/chat/conversation.h"

#include "core/error.h"
#include "core/text_file.h"

namespace tarn::chat {
namespace {

constexpr std::string_view kFormat = "tarn-chat";
constexpr int kVersion = 1;
constexpr const char* kNoSystemPrompt = "no_system_prompt";

Index count_in(const OrderedJson& document, std::string_view key) {
  const OrderedJson& value = member(document, key);
  if (value.is_null()) return 0;
  if (!value.is_number_unsigned() || value > 1 << 30)
    throw Error(fmt::format(R"("{}" is not a count)", key), "correct it");
  return value.get<Index>();
}

Conversation from_json(const OrderedJson& document) {
  if (member(document, "format") == kFormat && count_in(document, "version") > kVersion)
    throw Error(fmt::format("this chat has version {}, which a newer tarn wrote", document["version"].dump()),
                "upgrade tarn");
  if (!document.is_array() && !document.contains("messages"))
    throw Error(R"(this is not a saved chat, as it has no "messages")", "give another file");
  Conversation conversation;
  conversation.messages = plain_messages(document.is_array() ? document : document["messages"]);
  conversation.settings = read_settings(member(document, "settings"));
  conversation.dropped_turns = std::min(count_in(document, "dropped_turns"), conversation.turns());
  conversation.context = count_in(document, "context");
  if (document.is_object()) conversation.other_keys = document;
  conversation.has_no_system_prompt = member(document, kNoSystemPrompt) == true;
  conversation.other_keys.erase("messages");
  conversation.other_keys.erase(kNoSystemPrompt);
  return conversation;
}

}  // namespace

bool Conversation::is_saved_chat(std::string_view text) {
  try {
    const OrderedJson document = parse_user_json(decode_text(text));
    return member(document, "format") == kFormat && count_in(document, "version") <= kVersion;
  } catch (const Error&) {
    return false;
  }
}

Conversation Conversation::read(const std::string& path) {
  return at_place(path, [&] { return from_json(read_user_json(path)); });
}

std::string Conversation::to_text(const std::string& model) const {
  OrderedJson document = {{"format", kFormat},   {"version", kVersion},
                          {"model", model},      {"settings", settings.to_json()},
                          {"context", context},  {"dropped_turns", dropped_turns},
                          {"messages", messages}};
  if (has_no_system_prompt) document[kNoSystemPrompt] = true;
  for (const auto& other : other_keys.items()) document.emplace(other.key(), OrderedJson(other.value()));
  return document.dump(2, ' ', false, OrderedJson::error_handler_t::replace) + "\n";
}

ChatInput Conversation::visible_part(Index dropped) const {
  OrderedJson visible = OrderedJson::array();
  Index turn = 0;
  for (const OrderedJson& message : messages) {
    if (message["role"] == "user") ++turn;
    if (dropped == 0 || turn > dropped || is_system(message)) visible.push_back(message);
  }
  return {.messages = std::move(visible), .system_prompt = has_no_system_prompt ? std::optional("") : std::nullopt};
}

std::string Conversation::system_prompt(const std::string& models_own) const {
  if (!messages.empty() && is_system(messages[0])) return messages[0]["content"].get<std::string>();
  return has_no_system_prompt || std::ranges::any_of(messages, is_system) ? "" : models_own;
}

void Conversation::set_system_prompt(const std::string& text) {
  if (!messages.empty() && is_system(messages[0])) messages.erase(0);
  if (!text.empty()) messages.insert(messages.begin(), make_message("system", text));
  has_no_system_prompt = text.empty();
}

void Conversation::remove_all_turns() {
  messages.erase(messages.begin() + (!messages.empty() && is_system(messages[0]) ? 1 : 0), messages.end());
  dropped_turns = 0;
}

OrderedJson Conversation::remove_last_turn() {
  const auto start = messages.begin() + turn_starts().back();
  OrderedJson question = *start;
  messages.erase(start, messages.end());
  dropped_turns = std::min(dropped_turns, turns());
  return question;
}

std::vector<Index> Conversation::turn_starts() const {
  std::vector<Index> starts;
  for (Index i = 0; i < std::ssize(messages); ++i) {
    if (messages[i]["role"] == "user") starts.push_back(i);
  }
  return starts;
}

}  // namespace tarn::chat

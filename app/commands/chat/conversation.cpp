#include "app/commands/chat/conversation.h"

#include <tuple>

#include "app/commands/chat/transcript.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"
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

std::string indented(const OrderedJson& value) {
  return value.dump(2, ' ', false, OrderedJson::error_handler_t::replace);
}

// Whether this JSON has no mistake but that it ends too soon.
bool is_unfinished_json(std::string_view text) {
  try {
    std::ignore = OrderedJson::parse(text);
    return false;
  } catch (const OrderedJson::parse_error& error) {
    return error.byte > text.size();
  } catch (const OrderedJson::out_of_range&) {
    return false;
  }
}

// If tarn was stopped in the middle of adding a turn to this text, the text up to its last whole message.
std::optional<std::string> without_torn_turn(std::string_view text) {
  constexpr std::string_view kMessageEnd = "\n    }";
  constexpr std::string_view kEnding = Conversation::kEnding;
  const size_t last = text.rfind(kMessageEnd);
  if (text.size() < Conversation::kMinBytesToExtend ||
      !text.starts_with(fmt::format("{{\n  \"format\": \"{}\",", kFormat)) || last == std::string_view::npos)
    return {};
  const size_t end = last + kMessageEnd.size();
  // After a power cut, a file may have zeros in place of what never reached the disk.
  const std::string_view rest = text.substr(end, text.find_last_not_of('\0') + 1 - end);
  // What is cut off must be the start of the ending or of one more message, and not a mistake made in an editor.
  const bool is_within_ending = rest.starts_with(',') && rest.size() == kEnding.size();  // the old one's bytes
  const bool is_message = rest.starts_with(',') && is_unfinished_json(fmt::format("[0{}", rest));
  if (!kEnding.starts_with(rest) && !is_within_ending && !is_message) return {};
  if (!text.ends_with('\0') && (rest == kEnding || OrderedJson::accept(text))) return {};
  return std::string(text.substr(0, end)).append(kEnding);
}

}  // namespace

ReasoningParser::Text text_of(const OrderedJson& message) {
  const auto string_at = [&](std::string_view key) {
    const OrderedJson& value = member(message, key);
    return value.is_string() ? value.get<std::string>() : "";
  };
  return {string_at("reasoning_content"), string_at("content")};
}

Conversation Conversation::from_json(const OrderedJson& document) {
  if (member(document, "format") == kFormat && count_in(document, "version") > kVersion)
    throw Error(fmt::format("this chat has version {}, which a newer tarn wrote", document["version"].dump()),
                "upgrade tarn");
  if (!document.is_array() && !document.contains("messages"))
    throw Error(R"(this is not a saved chat, as it has no "messages")", "give another file");
  Conversation conversation;
  conversation.set_messages(plain_messages(document.is_array() ? document : document["messages"]));
  conversation.settings = read_settings(member(document, "settings"));
  conversation.dropped_turns = std::min(count_in(document, "dropped_turns"), conversation.turns());
  conversation.context = count_in(document, "context");
  if (document.is_object()) conversation.other_keys = document;
  conversation.has_no_system_prompt = member(document, kNoSystemPrompt) == true;
  conversation.other_keys.erase("messages");
  conversation.other_keys.erase(kNoSystemPrompt);
  return conversation;
}

bool Conversation::is_saved_chat(std::string_view text) {
  try {
    const OrderedJson document = parse_user_json(decode_text(text));
    return member(document, "format") == kFormat && count_in(document, "version") <= kVersion;
  } catch (const Error&) {
    return false;
  }
}

Conversation Conversation::read(const std::string& path) {
  const std::string bytes = read_input(path);
  if (is_transcript(bytes))
    throw Error(At(path), "this is a transcript, which cannot be loaded", "to resume a chat, /save it as NAME.json");
  const std::optional<std::string> repaired = without_torn_turn(bytes);
  const std::string text = decode_text(repaired.value_or(bytes));
  require_text(text, input_name(path));
  Conversation conversation = at_place(path, [&] { return from_json(parse_user_json(text)); });
  if (repaired) log::warn("{} is cut short, so the chat goes on from its last whole message", path);
  return conversation;
}

std::string Conversation::heading(const std::string& model) const {
  OrderedJson document = {{"format", kFormat},  {"version", kVersion},
                          {"model", model},     {"settings", settings.to_json()},
                          {"context", context}, {"dropped_turns", dropped_turns}};
  if (has_no_system_prompt) document[kNoSystemPrompt] = true;
  for (const auto& other : other_keys.items()) document.emplace(other.key(), other.value());
  const std::string text = indented(document);
  return text.substr(0, text.rfind('\n')) + ",\n  \"messages\": [";
}

std::string Conversation::messages_text(Index first) const {
  std::string text;
  for (Index i = first; i < std::ssize(messages_); ++i)
    text.append(i == 0 ? "" : ",").append(replace_all("\n" + indented(messages_[i]), "\n", "\n    "));
  return text;
}

void Conversation::add(OrderedJson message) {
  if (message["role"] == "user") turn_starts_.push_back(std::ssize(messages_));
  if (is_system(message)) system_messages_.push_back(std::ssize(messages_));
  messages_.push_back(std::move(message));
}

void Conversation::set_messages(OrderedJson messages) {
  messages_.clear();
  turn_starts_.clear();
  system_messages_.clear();
  for (OrderedJson& message : messages) add(std::move(message));
}

ChatInput Conversation::visible_part(Index dropped) const {
  const Index first = dropped == 0 ? 0 : dropped < turns() ? turn_starts_[dropped] : std::ssize(messages_);
  OrderedJson visible = OrderedJson::array();
  for (const Index at : system_messages_) {
    if (at < first) visible.push_back(messages_[at]);
  }
  visible.insert(visible.end(), messages_.begin() + first, messages_.end());
  return {.messages = std::move(visible), .system_prompt = has_no_system_prompt ? std::optional("") : std::nullopt};
}

Conversation Conversation::without_dropped_turns() const {
  Conversation rest;
  rest.settings = settings;
  rest.context = context;
  rest.has_no_system_prompt = has_no_system_prompt;
  rest.set_messages(visible_part(dropped_turns).messages);
  return rest;
}

std::string Conversation::system_prompt(const std::string& models_own) const {
  if (starts_with_system_prompt()) return messages_[0]["content"].get<std::string>();
  return has_no_system_prompt || !system_messages_.empty() ? "" : models_own;
}

void Conversation::set_system_prompt(const std::string& text) {
  if (starts_with_system_prompt()) messages_.erase(0);
  if (!text.empty()) messages_.insert(messages_.begin(), make_message("system", text));
  set_messages(std::exchange(messages_, OrderedJson::array()));
  has_no_system_prompt = text.empty();
}

void Conversation::remove_all_turns() {
  keep_first(starts_with_system_prompt() ? 1 : 0);
  dropped_turns = 0;
}

OrderedJson Conversation::remove_last_turn() {
  OrderedJson question = last_question();
  keep_first(turn_starts_.back());
  dropped_turns = std::min(dropped_turns, turns());
  return question;
}

OrderedJson Conversation::remove_last_answer() {
  dropped_turns = std::min(dropped_turns, turns() - 1);
  if (messages_.back()["role"] != "assistant") return make_message("assistant", "");
  OrderedJson answer = messages_.back();
  keep_first(std::ssize(messages_) - 1);
  return answer;
}

void Conversation::keep_first(Index count) {
  messages_.erase(messages_.begin() + count, messages_.end());
  for (std::vector<Index>* positions : {&turn_starts_, &system_messages_})
    positions->erase(std::ranges::lower_bound(*positions, count), positions->end());
}

}  // namespace tarn::chat

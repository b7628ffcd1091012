#include "app/commands/chat/interpreter.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "app/cli/generate_flags.h"
#include "app/commands/chat/paths.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"
#include "core/text_file.h"
#include "core/units.h"
#include "core/utf8.h"
#include "models/hub/hub_inventory.h"

namespace tarn::chat {
namespace {

constexpr std::string_view kKeys = R"(
Alt-Enter starts a new line, and """ opens and closes several. A pasted block is one message.
Ctrl-C stops an answer, Ctrl-D leaves, and Tab completes a command, a path or a model.
)";

std::pair<std::string, std::string> split_first_word(std::string_view text) {
  const size_t end = std::min(text.find_first_of(kWhiteSpace), text.size());
  return {std::string(text.substr(0, end)), std::string(trim(text.substr(end)))};
}

}  // namespace

struct Interpreter::Command {
  std::string_view name;
  std::string_view argument;  // in brackets if it may be left out, and in lower case if typed as it stands
  void (Interpreter::*act)(const std::string&);
  std::string_view help;
};

std::span<const Interpreter::Command> Interpreter::commands() {
  static constexpr auto kCommands = std::to_array<Command>({
      {"/help", "", &Interpreter::help, "Show this"},
      {"/bye", "", &Interpreter::bye, "Leave"},
      {"/clear", "", &Interpreter::clear, "Start again, keeping the system prompt and the settings"},
      {"/system", "[TEXT]", &Interpreter::system, "Set the system prompt, or show it; \"\" removes it"},
      {"/set", "[NAME VALUE]", &Interpreter::set, "Change a setting, as in /set temp 0.2; the value default resets it"},
      {"/think", "[on|off]", &Interpreter::think, "Whether a reasoning model thinks first"},
      {"/show", "[history|template]", &Interpreter::show, "Show the model and the settings, or one of these"},
      {"/model", "[NAME]", &Interpreter::model, "Show the model, or go on with another"},
      {"/edit", "[last]", &Interpreter::edit, "Write a message in $EDITOR, or change the last one there"},
      {"/continue", "", &Interpreter::continue_answer, "Go on with an answer that was cut short"},
      {"/retry", "", &Interpreter::retry, "Get another answer to the last message"},
      {"/undo", "", &Interpreter::undo, "Take back the last message and its answer"},
      {"/file", "PATH", &Interpreter::file, "Send a text file with the next message, or several, as in src/*.py"},
      {"/save", "PATH", &Interpreter::save, "Write the conversation to a file; NAME.md is a transcript to read"},
      {"/load", "PATH", &Interpreter::load, "Go on from a saved conversation in place of this one"},
      {"/stats", "", &Interpreter::stats, "Show speed, context and memory"},
  });
  return kCommands;
}

// Some of them may not begin with `start`.
std::vector<std::string> Interpreter::arguments_for(const Command& command, const std::string& start) {
  if (command.argument == "PATH") return paths_beside(start);
  std::vector<std::string> arguments;
  if (command.act == &Interpreter::model) {
    arguments = paths_beside(start);
    std::erase_if(arguments, [](const std::string& path) { return !path.ends_with('/') && !path.ends_with(".gguf"); });
    for (const CachedModel& cached : list_cached_models()) {
      if (cached.state != CachedModel::State::kOtherRevision) arguments.push_back(cached.name);
    }
  } else if (command.act == &Interpreter::set) {
    for (const Setting& setting : all_settings()) arguments.push_back(fmt::format("{} ", setting.alias));
  } else if (!command.argument.empty() && command.argument == ascii_lower(command.argument)) {
    for (const std::string_view word : split(command.argument.substr(1, command.argument.size() - 2), '|'))
      arguments.emplace_back(word);
  }
  return arguments;
}

std::vector<std::string> Interpreter::complete(std::string_view line) {
  const auto [name, start] = split_first_word(line);
  std::vector<std::string> lines;
  for (const Command& command : commands()) {
    if (name == line) {
      lines.push_back(fmt::format("{}{}", command.name, command.argument.empty() ? "" : " "));
    } else if (name == command.name) {
      for (const std::string& argument : arguments_for(command, start))
        lines.push_back(fmt::format("{} {}", name, argument));
    }
  }
  std::erase_if(lines, [&](const std::string& whole) { return !whole.starts_with(line); });
  std::ranges::sort(lines);
  return lines;
}

void Interpreter::obey(std::string_view command) {
  auto [name, argument] = split_first_word(command);
  name = ascii_lower(name);
  if (name == "/?") name = "/help";
  if (name == "/exit" || name == "/quit") name = "/bye";
  const auto found = std::ranges::find(commands(), name, &Command::name);
  if (found == commands().end())
    throw Error(fmt::format("{} is not a command", name), R"(see /help, or put """ around it to send it as a message)");
  if (found->argument.empty() && !argument.empty()) throw Error(name + " takes nothing after it", "write just " + name);
  if (found->argument == "PATH" && argument.empty())
    throw Error(name + " needs a file", fmt::format("write {} PATH", name));
  (this->*found->act)(found->argument == "PATH" ? path_of(argument) : argument);
}

void Interpreter::send(const std::string& text, void (Chat::*how)(const std::string&)) {
  const std::string files = std::exchange(attachments_, {}).text();
  try {
    (chat_.*how)(files + text);
  } catch (const Error&) {
    if (!files.empty()) log::warn("the /file is no longer attached, as its message failed");
    throw;
  }
}

void Interpreter::help(const std::string& /*nothing*/) {
  std::string text;
  for (const Command& command : commands())
    text += fmt::format("{:<26}{}\n", fmt::format("{} {}", command.name, command.argument), command.help);
  print(text.append(kKeys));
}

void Interpreter::bye(const std::string& /*nothing*/) { has_left_ = true; }

void Interpreter::clear(const std::string& /*nothing*/) {
  chat_.clear();
  attachments_ = {};
  log::info("the conversation is cleared");
}

void Interpreter::system(const std::string& text) {
  if (text.empty()) {
    const std::string current = chat_.system_prompt();
    return current.empty() ? log::info("there is no system prompt") : print(current + "\n");
  }
  chat_.change([&](Conversation& conversation) { conversation.set_system_prompt(unquoted(text)); });
  log::info("the system prompt is {}", unquoted(text).empty() ? "removed" : "set");
}

void Interpreter::set(const std::string& name_and_value) {
  if (name_and_value.empty()) return print(describe_settings());
  const auto words = split_first_word(name_and_value);
  const std::string name = words.first.substr(std::min(words.first.find_first_not_of('-'), words.first.size()));
  const std::string& value = words.second;
  if (name == "parameter") return set(value);  // as in Ollama
  if (name == "system") return system(value);
  const Setting* setting = find_setting(name);
  if (setting == nullptr)
    throw Error(fmt::format("'{}' is not a setting", name),
                fmt::format("choose from {}", list_names(all_settings(), &Setting::alias)));
  if (value.empty()) throw Error(name + " needs a value", fmt::format("write /set {} VALUE", name));
  chat_.change([&](Conversation& conversation) {
    Settings& settings = conversation.settings;
    const auto text = [&] { return value[0] == '"' ? parse_user_json(value).get<std::string>() : unquoted(value); };
    at_place(name,
             [&] { value == "default" ? setting->clear(settings) : cli::parse_setting(*setting, text(), settings); });
    settle_seed(settings);
    chat_.model().input_processor().warn_of_unused(settings);
  });
  const OrderedJson now = member(settings_in_effect(), setting->name);
  log::info("{} is {}", setting->alias, now.is_null() ? "not set" : now.dump());
}

void Interpreter::think(const std::string& value) {
  if (!value.empty()) return set("think " + value);
  const Settings& settings = chat_.conversation().settings;
  const std::optional<bool> thinks = settings.forbids_reasoning() ? false : settings.think;
  print(fmt::format("think is {}\n", !thinks ? "left to the model" : *thinks ? "on" : "off"));
}

void Interpreter::show(const std::string& what) {
  const Conversation& conversation = chat_.conversation();
  if (what == "template") return print(chat_.model().input_processor().chat_template().source() + "\n");
  std::string text;
  if (what == "history") {
    for (const OrderedJson& message : conversation.messages())
      text += fmt::format("{}: {}\n\n", message["role"].get<std::string>(), text_of(message).answer);
    return print(text);
  }
  if (!what.empty())
    throw Error(fmt::format("/show has no '{}'", what), "write /show, /show history or /show template");
  text = fmt::format("{:<22}{}\n{:<22}{} tokens\n{:<22}{}\n", "model", chat_.model().name(), "context",
                     conversation.context, "turns", conversation.turns());
  if (!chat_.system_prompt().empty()) text += fmt::format("{:<22}{}\n", "system", chat_.system_prompt());
  print(text + describe_settings());
}

void Interpreter::model(const std::string& name) {
  if (name.empty()) return print(chat_.model().name() + "\n");
  try {
    chat_.switch_model(path_of(name));
  } catch (const Error& error) {
    // Or else it would point to -m.
    throw error.code() == ErrorCode::kNotAModel ? error.with_code(ErrorCode::kOther) : error;
  }
  log::info("the model is {}, with a context of {} tokens", chat_.model().name(), chat_.model().context());
}

void Interpreter::edit(const std::string& which) {
  if (!which.empty() && which != "last")
    throw Error(fmt::format("/edit has no '{}'", which), "write /edit for a new message, or /edit last");
  if (terminal_ == nullptr) throw Error("/edit needs a terminal", R"(put """ around a message of several lines)");
  const std::string original(which.empty() ? "" : trim_right(chat_.last_message()));
  if (draft_.original != original || draft_.text.empty()) draft_ = {original, original};
  terminal_->edit_externally(draft_.text);
  if (draft_.text.empty()) return log::info("the message is empty, so nothing is sent");
  if (draft_.text == original) return log::info("the message is unchanged, so nothing is sent; /retry sends it again");
  require_text(draft_.text, "the message");
  terminal_->show(escape_controls(draft_.text, "\n\t") + "\n\n");
  send(draft_.text, which.empty() ? &Chat::say : &Chat::replace_last_message);
  draft_ = {};
}

void Interpreter::continue_answer(const std::string& /*nothing*/) { chat_.continue_answer(); }

void Interpreter::retry(const std::string& /*nothing*/) { chat_.retry(); }

void Interpreter::undo(const std::string& /*nothing*/) {
  chat_.undo();
  log::info("the last message is taken back, which leaves {}", count_of(chat_.conversation().turns(), "turn"));
}

void Interpreter::file(const std::string& path_or_pattern) { attachments_.add(path_or_pattern, chat_.model()); }

void Interpreter::save(const std::string& path) {
  const SavedAs kind = chat_.save(path);
  log::info("saved {} to {}{}", count_of(chat_.conversation().turns(), "turn"), path,
            kind == SavedAs::kTranscript ? ", as a transcript that /load cannot open" : "");
}

void Interpreter::load(const std::string& path) {
  // In Ollama, /load is for models too.
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored) || std::filesystem::is_directory(path, ignored) ||
      path.ends_with(".gguf"))
    throw Error(At(path), "there is no saved chat of that name",
                "give one that /save wrote, or for a model use /model");
  chat_.load(path);
  log::info("loaded {} from {}", count_of(chat_.conversation().turns(), "turn"), path);
}

void Interpreter::stats(const std::string& /*nothing*/) {
  const bool is_quiet = !log::shows(log::Level::kInfo);
  if (is_quiet) log::set_level(log::Level::kInfo);
  chat_.log_stats();
  if (is_quiet) log::set_level(log::Level::kError);
}

OrderedJson Interpreter::settings_in_effect() const {
  return chat_.model().input_processor().with_defaults(chat_.conversation().settings).to_json();
}

std::string Interpreter::describe_settings() const {
  const OrderedJson values = settings_in_effect();
  std::string text;
  for (const Setting& setting : all_settings()) {
    const OrderedJson& value = member(values, setting.name);
    text += fmt::format("{:<22}{}\n", setting.alias, value.is_null() ? "not set" : value.dump());
  }
  return text;
}

void Interpreter::print(std::string_view text) const {
  chat_.options().as_json ? write_aside(escape_controls(text, "\n\t")) : write_text(text);
}

}  // namespace tarn::chat

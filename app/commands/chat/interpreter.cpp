#include "app/commands/chat/interpreter.h"

#include <filesystem>

#include "app/cli/generate_flags.h"
#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"
#include "core/units.h"

namespace tarn::chat {
namespace {

constexpr std::string_view kKeys = R"(
""" opens and closes a message of several lines. A pasted block is one message.
Ctrl-C stops an answer, Ctrl-D leaves, and Tab completes a command or a path.
)";

std::pair<std::string, std::string> split_first_word(std::string_view text) {
  const size_t end = std::min(text.find_first_of(kWhiteSpace), text.size());
  return {std::string(text.substr(0, end)), std::string(trim(text.substr(end)))};
}

std::string unquoted(const std::string& text) {
  const bool is_quoted =
      text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.find(text[0], 1) == text.size() - 1;
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

// As a shell would take it, or as a terminal writes a file that is dropped on it.
std::string path_of(const std::string& text) {
  const std::string path = replace_all(unquoted(text), "\\ ", " ");
  if (path == "-") return "./-";
  return path.starts_with("~/") ? environment("HOME") + path.substr(1) : path;
}

std::vector<std::string> paths_beside(const std::string& start) {
  const std::string folder = start.substr(0, start.rfind('/') + 1);
  std::vector<std::string> paths;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder.empty() ? "." : path_of(folder), ignored))
    paths.push_back(folder + entry.path().filename().string() + (entry.is_directory(ignored) ? "/" : ""));
  return paths;
}

}  // namespace

struct Interpreter::Command {
  std::string_view name;
  std::string_view argument;  // in brackets if it may be left out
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
      {"/retry", "", &Interpreter::retry, "Get another answer to the last message"},
      {"/undo", "", &Interpreter::undo, "Take back the last message and its answer"},
      {"/file", "PATH", &Interpreter::file, "Send a text file with the next message"},
      {"/save", "PATH", &Interpreter::save, "Write the conversation to a file"},
      {"/load", "PATH", &Interpreter::load, "Go on from a saved conversation in place of this one"},
      {"/stats", "", &Interpreter::stats, "Show speed, context and memory"},
  });
  return kCommands;
}

// A path, or a comment in C, is a message.
bool Interpreter::is_command(std::string_view text) {
  const std::string word = ascii_lower(split_first_word(text).first);
  return word.starts_with('/') && word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string::npos;
}

std::vector<std::string> Interpreter::complete(std::string_view line) {
  const auto [name, argument] = split_first_word(line);
  std::vector<std::string> lines;
  for (const Command& command : commands()) {
    if (name == line) lines.push_back(fmt::format("{}{}", command.name, command.argument.empty() ? "" : " "));
    if (name == line || name != command.name) continue;
    const auto offer = [&](std::string_view word) { lines.push_back(fmt::format("{} {}", command.name, word)); };
    if (command.argument == "PATH") std::ranges::for_each(paths_beside(argument), offer);
    if (contains(command.argument, '|'))
      std::ranges::for_each(split(command.argument.substr(1, command.argument.size() - 2), '|'), offer);
    if (command.act != &Interpreter::set) continue;
    for (const Setting& setting : all_settings()) offer(fmt::format("{} ", setting.alias));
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

void Interpreter::say(const std::string& text) {
  const std::string files = std::exchange(attached_, {});
  try {
    chat_.say(files + text);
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
  attached_.clear();
  log::info("the conversation is cleared");
}

void Interpreter::system(const std::string& text) {
  if (text.empty()) {
    const std::string current = chat_.system_prompt();
    return current.empty() ? log::info("there is no system prompt") : print(current + "\n");
  }
  chat_.edit([&](Conversation& conversation) { conversation.set_system_prompt(unquoted(text)); });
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
  chat_.edit([&](Conversation& conversation) {
    Settings& settings = conversation.settings;
    const auto text = [&] { return value[0] == '"' ? parse_user_json(value).get<std::string>() : unquoted(value); };
    at_place(name,
             [&] { value == "default" ? setting->clear(settings) : cli::parse_setting(*setting, text(), settings); });
    settle_seed(settings);
    chat_.model().input_processor().warn_of_unused(settings);
  });
  const OrderedJson now =
      member(chat_.model().input_processor().with_defaults(chat_.conversation().settings).to_json(), setting->name);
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
    for (const OrderedJson& message : conversation.messages()) {
      const OrderedJson& content = member(message, "content");
      text += fmt::format("{}: {}\n\n", message["role"].get<std::string>(),
                          content.is_string() ? content.get<std::string>() : "");
    }
    return print(text);
  }
  if (!what.empty())
    throw Error(fmt::format("/show has no '{}'", what), "write /show, /show history or /show template");
  text = fmt::format("{:<22}{}\n{:<22}{} tokens\n{:<22}{}\n", "model", chat_.model().name(), "context",
                     conversation.context, "turns", conversation.turns());
  if (!chat_.system_prompt().empty()) text += fmt::format("{:<22}{}\n", "system", chat_.system_prompt());
  print(text + describe_settings());
}

void Interpreter::retry(const std::string& /*nothing*/) { chat_.retry(); }

void Interpreter::undo(const std::string& /*nothing*/) {
  chat_.undo();
  log::info("the last message is taken back, which leaves {}", count_of(chat_.conversation().turns(), "turn"));
}

void Interpreter::file(const std::string& path) {
  const std::string text = read_text_file(path);
  if (trim(text).empty()) throw Error(At(path), "the file is empty", "give another");
  const Index context = chat_.conversation().context;
  const Request request = {.input = text, .tokenizer = chat_.options().tokenizer};
  const Index tokens =
      at_place(path, [&] { return std::ssize(chat_.model().input_processor().render(request, context).tokens); });
  if (tokens >= context)
    throw Error(fmt::format("{} has {} tokens, and the context holds {}", path, tokens, context),
                "shorten it, or raise -c");
  attached_ += fmt::format("{}:\n{}\n\n", std::filesystem::path(path).filename().string(), trim_right(text));
  log::info("{} ({}) goes with your next message", path, count_of(tokens, "token"));
}

void Interpreter::save(const std::string& path) {
  chat_.save(path);
  log::info("saved {} to {}", count_of(chat_.conversation().turns(), "turn"), path);
}

void Interpreter::load(const std::string& path) {
  chat_.load(path);
  log::info("loaded {} from {}", count_of(chat_.conversation().turns(), "turn"), path);
}

void Interpreter::stats(const std::string& /*nothing*/) {
  const bool is_quiet = !log::shows(log::Level::kInfo);
  if (is_quiet) log::set_level(log::Level::kInfo);
  chat_.log_stats();
  if (is_quiet) log::set_level(log::Level::kError);
}

std::string Interpreter::describe_settings() const {
  const OrderedJson values = chat_.model().input_processor().with_defaults(chat_.conversation().settings).to_json();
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

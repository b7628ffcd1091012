#include "app/cli/command.h"

#include <CLI/CLI.hpp>

#include "app/cli/arguments.h"
#include "app/cli/file_uses.h"
#include "app/terminal/streams.h"
#include "core/log.h"

namespace tarn::cli {
namespace {

// People put -q and -v before the command too.
CLI::App* move_command_first(CLI::App& app, std::vector<std::string>& arguments) {
  const auto is_verbosity = [](const std::string& word) {
    return contains(std::array{"-q", "-v", "--quiet", "--verbose"}, word);
  };
  if (!arguments.empty() && arguments[0] == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  const auto word = std::ranges::find_if_not(arguments, is_verbosity);
  const std::vector<CLI::App*> commands = app.get_subcommands({});
  const std::string choices = list_names(commands, &CLI::App::get_name);
  if (word != arguments.end() && contains(std::array{"-h", "--help", "--version"}, *word)) return nullptr;
  if (word == arguments.end() || word->starts_with('-'))
    throw UsageError("a command comes first", fmt::format("choose from {}, or see tarn --help", choices));
  const auto found = std::ranges::find(commands, *word, &CLI::App::get_name);
  if (found == commands.end())
    throw UsageError(fmt::format("'{}' is not a command", *word), fmt::format("choose from {}", choices));
  std::rotate(arguments.begin(), word, word + 1);
  return *found;
}

void note_named_files(const CLI::App& command) {
  note_file("standard input", "/dev/stdin");
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() == 0) continue;
    const Outline::Flag flag = flag_of(*option);
    if (!flag.takes_path()) continue;
    const std::string& name = flag.names.empty() ? flag.kind : flag.names.back();
    for (const std::string& path : option->reduced_results()) {
      if (path != "-") note_file(name, path);
    }
  }
}

// The values are not shown, since one may be a key.
void warn_of_overridden_flags(const CLI::App& command) {
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() < 2 || option->get_multi_option_policy() != CLI::MultiOptionPolicy::TakeLast) continue;
    const Outline::Flag flag = flag_of(*option);
    const bool is_hidden = option->get_group().empty();
    const std::vector<std::string>& values = option->results();
    if (is_hidden || flag.kind.empty() || std::ranges::count(values, values.back()) == std::ssize(values)) continue;
    log::warn("{} is given more than once, and only its last value is used", fmt::join(flag.names, "/"));
  }
}

std::string examples_block(const std::vector<std::string>& lines) {
  std::string text = "Examples:\n";
  for (const std::string& line : lines) text += fmt::format("  {}\n", line);
  return text;
}

GivenFlags flags_given_to(const CLI::App& command) {
  GivenFlags given;
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() == 0) continue;
    std::vector<std::string>& words = given[option->get_group()];
    const std::string name = flag_of(*option).names.back();
    for (const std::string& value : option->results()) {
      if (option->get_items_expected_max() > 0) {
        words.insert(words.end(), {name, value});
      } else {
        words.push_back(fmt::format("{}={}", name, value));  // it may be false
      }
    }
  }
  return given;
}

std::string cause_of(const CLI::ParseError& error) {
  std::string cause = error.what();
  if (const size_t at = cause.find(": 1 required "); at != std::string::npos)
    cause.replace(at, cause.size(), " needs a value");
  return cause;
}

// `command` is the one that was chosen, or else the program.
UsageError usage_error(const CLI::ParseError& error, const CLI::App& command) {
  const std::string name = command.get_parent() == nullptr ? "tarn" : "tarn " + command.get_name();
  std::string remedy = fmt::format("see {} --help", name);
  const std::vector<std::string> extras = command.remaining();
  const auto extra = std::ranges::find_if(extras, [](const std::string& word) { return word != "--"; });
  for (const CLI::Option* option : command.get_options()) {
    const Outline::Flag flag = flag_of(*option);
    if (flag.positional.empty()) continue;
    if (extra == extras.end() && error.get_name() == "RequiredError" && option->get_required() && option->empty()) {
      return UsageError(fmt::format("the {} is missing", ascii_lower(flag.positional)),
                        fmt::format("give it after `{}`, or with {}", name, flag.names.back()));
    }
    if (extra == extras.end() || flag.takes_path()) continue;
    remedy += extra->starts_with('-') ? ", or put -- before a text that starts with a dash"
                                      : ", or give the text once, in quotes";
  }
  return UsageError(extra == extras.end() ? cause_of(error) : fmt::format("'{}' was not expected", *extra), remedy);
}

}  // namespace

GivenFlags parse_flags(FunctionRef<void(const Flags&)> define, std::vector<std::string> words) {
  CLI::App app;
  app.set_help_flag();
  define(Flags(app));
  words = normalize_arguments(app, std::move(words));
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    throw UsageError(cause_of(error));
  }
  note_named_files(app);
  return flags_given_to(app);
}

CommandLine::CommandLine(std::span<const MakeCommand> makers, std::vector<std::string> arguments)
    : makers_(makers),
      arguments_(std::move(arguments)),
      app_(std::make_unique<CLI::App>("Run open language models on this machine", "tarn")) {
  app_->set_version_flag("--version", "tarn " TARN_VERSION, "Print the version");
  app_->set_help_flag("-h,--help", "Print this help");
  app_->require_subcommand(1);
  for (const MakeCommand make : makers) {
    std::unique_ptr<Command> command = make();
    const Command::Description description = command->describe();
    app_->add_subcommand(description.name, description.summary)->footer(examples_block(description.examples));
    commands_[description.name] = std::move(command);
  }
  app_->footer(examples_block({"tarn chat HuggingFaceTB/SmolLM2-135M-Instruct", "tarn chat --help"}));
}

CommandLine::~CommandLine() = default;

Command& CommandLine::define_flags(CLI::App& subcommand) {
  Command& command = *commands_.at(subcommand.get_name());
  command.define(Flags(subcommand));
  return command;
}

GivenFlags CommandLine::given_flags() const { return flags_given_to(*app_->get_subcommands().front()); }

Outline CommandLine::outline() const {
  CommandLine whole(makers_, {});
  for (CLI::App* subcommand : whole.app_->get_subcommands({})) whole.define_flags(*subcommand);
  return outline_of(*whole.app_);
}

Command* CommandLine::parse() {
  std::vector<std::string> arguments = arguments_;
  CLI::App* subcommand = move_command_first(*app_, arguments);
  Command* command = nullptr;
  if (subcommand != nullptr) {
    command = &define_flags(*subcommand);
    arguments = normalize_arguments(*subcommand, {arguments.begin() + 1, arguments.end()});
    arguments.insert(arguments.begin(), subcommand->get_name());
  }
  try {
    app_->parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForVersion& version) {
    write_output(fmt::format("{}\n", version.what()));
    return nullptr;
  } catch (const CLI::Success&) {
    write_output(help_text(outline_of(subcommand == nullptr ? *app_ : *subcommand)));
    return nullptr;
  } catch (const CLI::ParseError& error) {
    throw usage_error(error, subcommand == nullptr ? *app_ : *subcommand);
  }
  if (subcommand == nullptr) return nullptr;
  note_named_files(*subcommand);
  warn_of_overridden_flags(*subcommand);
  return command;
}

}  // namespace tarn::cli

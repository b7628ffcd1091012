#include "app/cli/commands.h"
#include "app/cli/outline.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/machine.h"
#include "core/strings.h"
#include "ops/cpu/isa.h"

namespace tarn {
namespace {

// Leaves the values of options alone: a prompt may well be "-np".
void expand_short_forms(const CLI::App& command, std::vector<std::string>& arguments) {
  for (size_t i = 1; i < arguments.size(); ++i) {
    const size_t name_size = std::min(arguments[i].find('='), arguments[i].size());
    const auto form = kShortForms.find(arguments[i].substr(0, name_size));
    if (form != kShortForms.end()) arguments[i].replace(0, name_size, form->second);
    const CLI::Option* option = arguments[i].starts_with('-') ? command.get_option_no_throw(arguments[i]) : nullptr;
    if (option != nullptr && option->get_items_expected_min() > 0) ++i;
  }
}

// People put -q and -v before the command too.
const CLI::App* move_command_first(CLI::App& app, std::vector<std::string>& arguments) {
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

// What depends on several flags.
void settle(Options& options) {
  EngineFlags& engine = options.engine;
  const bool compares = options.command == ab_command;
  engine.device = DeviceFlag::settle(options.device, compares ? options.ab.arms : std::vector{options.allocator});
  if (!engine.device.gpu && engine.graphs.value_or(cuda::GraphMode::kOff) != cuda::GraphMode::kOff)
    log::warn("--graphs has no effect on the CPU; --device cuda is what chooses a GPU");
  if (engine.device.gpu && engine.resident_weights)
    throw UsageError("a GPU must hold all the weights", "leave out --resident-weights");
  std::ranges::sort(engine.graph_buckets);
  // Graphs bypass the allocator.
  if (!engine.graphs && (compares || options.trace_path)) engine.graphs = cuda::GraphMode::kOff;
  if (!compares) engine.allocator = choose_allocator_on(engine.device, options.allocator);
}

}  // namespace

std::optional<Options> parse_command_line(std::vector<std::string> arguments) {
  Options options;
  options.arguments = arguments;
  options.engine.threads = {usable_cores()};
  options.engine.kernels = {&cpu::best_kernels()};

  CLI::App app;
  define_program(app, options);

  const CLI::App* command = move_command_first(app, arguments);
  if (command != nullptr) expand_short_forms(*command, arguments);
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForVersion& version) {
    write_output(fmt::format("{}\n", version.what()));
    return {};
  } catch (const CLI::Success&) {
    write_output(help_text(outline_of(command == nullptr ? app : *command)));
    return {};
  } catch (const CLI::ParseError& error) {
    std::string cause = error.what();
    if (const size_t at = cause.find(": 1 required "); at != std::string::npos)
      cause.replace(at, cause.size(), " needs a value");
    throw UsageError(fmt::format("{}", cause),
                     fmt::format("see tarn {}--help", command == nullptr ? "" : command->get_name() + " "));
  }
  settle(options);
  return options;
}

}  // namespace tarn

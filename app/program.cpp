#include "app/program.h"

#include <filesystem>

#include "alloc/adaptors/limit.h"
#include "alloc/plugins/library.h"
#include "app/cli/error_message.h"
#include "app/commands/commands.h"
#include "app/terminal/log_sink.h"
#include "app/terminal/streams.h"
#include "core/os/process.h"
#include "core/strings.h"

namespace tarn {
namespace {

// In the order of the help.
constexpr auto kCommands = std::to_array<cli::MakeCommand>(
    {make_chat_command, make_run_command, make_serve_command, make_batch_command, make_merge_command, make_ab_command,
     make_bench_command, make_score_command, make_tokenize_command, make_info_command, make_convert_command,
     make_models_command, make_completion_command, make_manual_command});

int fail(std::string_view message, int status = kFailed) {
  log::write(log::Level::kError, message);
  return status;
}

// Libraries are loaded before any input is read, so nothing is lost. Returns if it has been tried already.
void restart_with_more_static_tls(const std::vector<std::string>& arguments) {
  const std::string tunables = environment("GLIBC_TUNABLES");
  if (tunables.find(NeedsStaticTls::kTunable) != std::string::npos) return;
  setenv("GLIBC_TUNABLES",
         fmt::format("{}{}{}", tunables, tunables.empty() ? "" : ":", NeedsStaticTls::kTunable).c_str(), 1);
  replace_process(arguments);
}

}  // namespace

int run_program(const std::vector<std::string>& arguments) {
  occupy_standard_streams();
  handle_signals();
  log::set_sink(log_to_stderr);
  try {
    cli::CommandLine command_line(kCommands, arguments);
    cli::Command* command = command_line.parse();
    return command == nullptr ? kDone : command->run(command_line);
  } catch (const OutputClosed&) {
    return kDone;
  } catch (const Interrupted&) {
    return kInterrupted;
  } catch (const UsageError& error) {
    return fail(cli::error_message(error), kWrongUsage);
  } catch (const NeedsStaticTls& error) {
    restart_with_more_static_tls(arguments);
    return fail(cli::error_message(error));
  } catch (const Error& error) {
    return fail(cli::error_message(error));
  } catch (const OverLimit&) {
    return fail(
        "out of memory: the memory limit is reached; raise --memory-limit, lower -c or -ub, or use another allocator");
  } catch (const std::bad_alloc&) {
    return fail(
        "out of memory: the system or the allocator refused more; free some, lower -c or -ub, or use a smaller model");
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(
        fmt::format("{}: {}; check the path and its permissions", error.path1().string(), error.code().message()));
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}

}  // namespace tarn

#include "app/program.h"

#include <filesystem>

#include "alloc/plugins/library.h"
#include "alloc/adaptors/trace.h"
#include "app/terminal/interrupt.h"
#include "app/options.h"
#include "core/os/process.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"

namespace tarn {
namespace {

int fail(std::string_view message, int status = kFailed) {
  log::write(log::Level::kError, message);
  return status;
}

void run_with_trace(Options options) {
  std::optional<TraceWriter> trace;
  if (options.trace_path) options.engine.trace = &trace.emplace(*options.trace_path);
  try {
    options.command(options);
  } catch (const AlreadyReported&) {
    if (trace) trace->finish();
    throw;
  }
  if (trace) trace->finish();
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
  try {
    if (const std::optional<Options> options = parse_command_line(arguments)) run_with_trace(*options);
    return kDone;
  } catch (const OutputClosed&) {
    return kDone;
  } catch (const Interrupted&) {
    return kInterrupted;
  } catch (const AlreadyReported& outcome) {
    return outcome.status;
  } catch (const UsageError& error) {
    return fail(error.what(), kWrongUsage);
  } catch (const NeedsStaticTls& error) {
    restart_with_more_static_tls(arguments);
    return fail(error.what());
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

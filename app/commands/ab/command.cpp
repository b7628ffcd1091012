#include <spdlog/fmt/chrono.h>

#include <csignal>

#include "alloc/trace/writer.h"
#include "app/cli/file_uses.h"
#include "app/commands/ab/report/data.h"
#include "app/commands/ab/report/html/page.h"
#include "app/commands/ab/report/text.h"
#include "app/commands/ab/rounds.h"
#include "app/commands/commands.h"
#include "app/terminal/streams.h"
#include "core/log.h"
#include "core/os/atomic_file.h"
#include "core/os/machine.h"

namespace tarn::ab {
namespace {

// Before the work, so that none is lost.
void check_outputs(const AbFlags& flags, const std::list<ArmSettings>& arms) {
  for (const ArmSettings& arm : arms) cli::note_plugin(arm.allocator);
  const auto check = [](const std::string& flag, const std::optional<std::string>& path) {
    if (!path) return;
    try {
      cli::claim_output(flag, *path);
    } catch (const Error& error) {
      throw UsageError(error);
    }
    check_writable(*path);
  };
  check("--html", flags.html);
  check("--csv", flags.csv);
  check("--alloc-trace", flags.trace);
  if (flags.trace) TraceWriter(*flags.trace).finish();  // refuses a file that is something else
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains(std::string_view("-_./:=,+"), c);
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  return fmt::format("'{}'", replace_all(word, "'", R"('\'')"));
}

Setup setup_of(const std::vector<std::string>& arguments) {
  std::string command = "tarn";
  for (const std::string& word : arguments) command += " " + shell_word(word);
  return {command, TARN_VERSION,
          fmt::format("{}, {}; {}", cpu_name(), count_of(usable_cores(), "usable core"), system_name()),
          fmt::format("{:%F}", today())};
}

// Whichever output fails, the others are still written.
void write_reports(const AbFlags& flags, const Comparison& comparison) {
  std::exception_ptr failure;
  const auto attempt = [&](const auto& write) {
    try {
      write();
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
    }
  };
  if (flags.html) attempt([&] { write_file(*flags.html, as_html(comparison)); });
  if (flags.csv) attempt([&] { write_file(*flags.csv, as_csv(comparison)); });
  attempt([&] { flags.common.json ? write_json(as_json(comparison)) : write_output(as_text(comparison)); });
  if (failure) std::rethrow_exception(failure);
}

void compare(const cli::CommandLine& command_line, const AbFlags& flags) {
  std::signal(SIGCHLD, SIG_DFL);  // were it ignored, children would leave no status
  ArmList list = parse_arms(flags, command_line.given_flags());
  check_outputs(flags, list.arms);
  Comparison comparison;
  comparison.setup = setup_of(command_line.arguments());
  comparison.why_no_cuda_pool = list.why_no_cuda_pool;
  run_rounds(flags, prepare(flags, list.arms, comparison), comparison);

  if (comparison.baseline() == nullptr)
    throw Error(fmt::format("no arm got through; {} {}", comparison.arms[0].label, comparison.arms[0].failure));
  comparison.subject += "; " + count_of(comparison.rounds, "round");
  if (comparison.why_no_cuda_pool) log::info("{} is left out: {}", kCudaPool, *comparison.why_no_cuda_pool);
  for (const Arm& arm : comparison.arms) {
    if (arm.failed()) log::warn("{} {}", arm.label, arm.failure);
  }
  write_reports(flags, comparison);
  if (comparison.faulty_arm() != nullptr)
    throw Error("arms that must give the same bits gave different outputs",
                "fix or leave out the one that the report names");
}

class AbCommand final : public cli::Command {
  Description describe() const override {
    return {"ab",
            "The same work under several allocators or settings, compared",
            {"tarn ab model.gguf --allocator malloc,arena --workload serve --html report.html",
             "tarn ab model.gguf --arm '--kv q8' --arm '--kv q4'"}};
  }

  void define(const cli::Flags& flags) override { flags_.define(flags); }

  ExitStatus run(const cli::CommandLine& command_line) override {
    flags_.is_sample ? take_sample(flags_.setting, flags_.replay) : compare(command_line, flags_);
    return kDone;
  }

  AbFlags flags_;
};

}  // namespace
}  // namespace tarn::ab

std::unique_ptr<tarn::cli::Command> tarn::make_ab_command() { return std::make_unique<ab::AbCommand>(); }

#include <csignal>
#include <random>
#include <sstream>

#include "alloc/adaptors/trace.h"
#include "alloc/cuda/gpus.h"
#include "app/cli/file_uses.h"
#include "app/commands/ab/child.h"
#include "app/commands/ab/report/report.h"
#include "app/commands/ab/sample/sample.h"
#include "app/commands/commands.h"
#include "app/terminal/progress.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/atomic_file.h"

namespace tarn::ab {
namespace {

// Without -r: as many rounds as fit the time, within these bounds. The number is fixed before any result is in, since
// stopping when a difference shows would find differences that are not there.
constexpr double kSecondsToSpend = 55;
constexpr Index kFewestRounds = 8;
constexpr Index kMaxRounds = 50;

// Before the work, so that none is lost.
void check_outputs(const AbFlags& flags) {
  std::ranges::for_each(flags.arms, cli::note_plugin);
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

// A misspelling or a missing library ends the command at once. Another process finds out, since a library can crash.
Arm checked_arm(const std::string& allocator, cli::DeviceFlag device) {
  const ChildResult probe = run_child({"info", "--allocator", allocator, "--device", device.text()}, "");
  if (probe.error.empty()) return {allocator, probe.failure};
  if (probe.exit_status == 2) throw UsageError(probe.error);
  throw Error(probe.error);
}

void add_default_arms(cli::DeviceFlag device, Comparison& comparison) {
  std::optional<std::string>& obstacle = comparison.why_no_cuda_pool;
  if (!device.gpu) {
    obstacle = cli::lack_of_gpus().value_or("it needs --device cuda");
  } else if (!cuda::usable_gpu(*device.gpu).has_pools) {
    obstacle = "the device has no memory pools";
  }
  for (const AllocatorKind& kind : allocator_kinds()) {
    if (kind.is_built_in && (kind.name != kCudaPool || !obstacle)) comparison.arms.push_back({std::string(kind.name)});
  }
}

// Also finds, once and not in every child, whatever is wrong with the trace or the model.
Order prepare(const AbFlags& flags, Comparison& comparison) {
  Order order;
  if (flags.replay) {
    const TraceSummary trace = check_trace(*flags.replay);
    comparison.workload = "replay";
    comparison.lower_bound = trace.peak_live_bytes;
    comparison.subject = fmt::format("Replay of {}: {} requests, and a lower bound of {} live at once", *flags.replay,
                                     trace.blocks, format_bytes(trace.peak_live_bytes));
    return order;
  }
  const Model model = cli::open_model({.model = flags.common.model, .loras = flags.engine.loras});
  order.model_path = model.ollama() ? model.name() : model.path();  // its blob alone would lack its adapter
  model.checkpoint();                                               // its faults come before the text's
  order.workload = make_workload(flags, model);
  load_options_for(order.workload, flags.engine, model, {});  // throws if the workload does not fit the context
  comparison.workload = flags.workload;
  const cli::DeviceFlag device = *flags.engine.device;
  comparison.subject =
      fmt::format("{} on {}: {}; {}{}", flags.workload, flags.common.model, order.workload.describe(),
                  device.gpu ? "" : fmt::format("{} threads of ", flags.engine.threads), device.hardware());
  return order;
}

// Null if the arm fails.
OrderedJson sample(std::vector<std::string> arguments, Order order, Arm& arm) {
  if (arm.failed()) return nullptr;
  order.allocator = arm.allocator;
  arguments.emplace_back("--sample");
  const ChildResult child = run_child(arguments, order.serialize());
  const size_t at = child.output.rfind("\n{\"seconds\"");
  OrderedJson result;
  if (child.failure.empty() && at != std::string::npos) {
    std::istringstream(child.output.substr(at)) >> result;
    arm.hashes.push_back(result["hash"]);
  } else {
    arm.failure = child.failure.empty() ? "exited without a result" : child.failure;
  }
  return result;
}

// An untimed round, which fills the page cache, records the timelines, and tells how long a round takes.
Index warm_up(const std::vector<std::string>& arguments, const AbFlags& flags, Order order, Comparison& comparison,
              ProgressBar& bar) {
  const Stopwatch clock;
  order.records_timeline = true;
  order.trace_path = flags.trace.value_or("");
  for (Index done = 0; Arm & arm : comparison.arms) {
    bar.show(fmt::format("warming up: {}", arm.allocator), done++, std::ssize(comparison.arms));
    const OrderedJson result = sample(arguments, order, arm);
    if (result.is_null()) continue;
    result["timeline"].get_to(arm.timeline);
    order.trace_path.clear();
  }
  return std::clamp(static_cast<Index>(kSecondsToSpend / clock.seconds()), kFewestRounds, kMaxRounds);
}

void run_rounds(const std::vector<std::string>& arguments, const AbFlags& flags, const Order& order,
                Comparison& comparison) {
  ProgressBar bar;
  const Index rounds_that_fit = warm_up(arguments, flags, order, comparison, bar);
  comparison.rounds = flags.rounds.value_or(rounds_that_fit);
  std::vector<Arm*> turns;
  turns.reserve(comparison.arms.size());
  for (Arm& arm : comparison.arms) turns.push_back(&arm);
  std::mt19937 random(std::random_device{}());
  for (Index round = 0, done = 0; round < comparison.rounds; ++round) {
    std::ranges::shuffle(turns, random);
    for (Arm* arm : turns) {
      bar.show(fmt::format("round {} of {}: {}", round + 1, comparison.rounds, arm->allocator), done++,
               comparison.rounds * std::ssize(turns));
      const OrderedJson result = sample(arguments, order, *arm);
      if (result.is_null()) continue;
      arm->seconds.push_back(result["seconds"]);
      arm->counts.push_back(result["counts"]);
    }
  }
}

// `arguments` are the program's own, which each sample is given too.
void compare(const std::vector<std::string>& arguments, const AbFlags& flags) {
  if (flags.common.model.empty() && !flags.replay)
    throw UsageError("there is nothing to run", "give -m MODEL, or --replay TRACE");
  std::signal(SIGCHLD, SIG_DFL);  // were it ignored, children would leave no status
  Comparison comparison;
  const cli::DeviceFlag device = *flags.engine.device;
  for (const std::string& name : flags.arms) comparison.arms.push_back(checked_arm(name, device));
  check_outputs(flags);
  const Order order = prepare(flags, comparison);
  if (comparison.arms.empty()) add_default_arms(device, comparison);
  run_rounds(arguments, flags, order, comparison);

  if (comparison.baseline() == nullptr)
    throw Error(
        fmt::format("no allocator got through; {} {}", comparison.arms[0].allocator, comparison.arms[0].failure));
  comparison.subject += fmt::format("; {} rounds", comparison.rounds);
  comparison.judge();
  if (comparison.why_no_cuda_pool) log::info("{} is left out: {}", kCudaPool, *comparison.why_no_cuda_pool);
  for (const Arm& arm : comparison.arms) {
    if (arm.failed()) log::warn("{} {}", arm.allocator, arm.failure);
  }
  // Whichever output fails, the others are still written.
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
  if (!comparison.outputs_identical())
    throw Error("the allocators gave different outputs", "fix or leave out the one that the report names");
}

class AbCommand final : public cli::Command {
  Description describe() const override {
    return {"ab",
            "The same work under several allocators, compared",
            {"tarn ab -m model.gguf --allocator malloc,arena --workload chat --html report.html"}};
  }

  void define(const cli::Flags& flags) override { flags_.define(flags); }

  ExitStatus run(const cli::CommandLine& command_line) override {
    flags_.engine.settle(flags_.arms, /*is_measured=*/true);
    flags_.is_sample ? take_sample(flags_) : compare(command_line.arguments(), flags_);
    return kDone;
  }

  AbFlags flags_;
};

}  // namespace
}  // namespace tarn::ab

std::unique_ptr<tarn::cli::Command> tarn::make_ab_command() { return std::make_unique<ab::AbCommand>(); }

#include "app/commands/ab/flags.h"

#include <filesystem>

#include "app/cli/engine_command.h"
#include "app/commands/ab/sample/traffic.h"

namespace tarn::ab {
namespace {

double parse_seconds(const std::string& text) {
  constexpr double kMaxSeconds = 1e7;
  const double seconds = number_in<double>(text).value_or(0);
  if (seconds > 0 && seconds <= kMaxSeconds) return seconds;
  throw UsageError(fmt::format("'{}' will not do", text), "give a number of seconds, above 0 and up to ten million");
}

cli::Parser<std::string> workload_name() {
  std::vector<std::pair<std::string, std::string>> choices;
  choices.reserve(kWorkloads.size());
  for (const auto& name : kWorkloads) choices.emplace_back(name, name);
  const cli::Parser<std::string> known = cli::one_of(choices);
  const cli::Parser<std::string> parse = [known](const std::string& text) {
    std::error_code ignored;
    if (!contains(kWorkloads, text) && std::filesystem::is_regular_file(text, ignored))
      throw UsageError(fmt::format("'{}' is a file", text), "give a batch file with -i, or a trace with --replay");
    return known(text);
  };
  return parse.suggesting(known.suggestions);
}

void define_comparing(const cli::Flags& group, AbFlags& flags) {
  group.option("--allocator", "NAME,…", flags.allocators, cli::list_of(cli::allocator_name()),
               "An arm for each; the first is the baseline (the built-in ones that suit --device)",
               cli::Repeat::kJoinedByCommas);
  group.action(
      "--arm", "FLAGS", [&flags](const std::string& text) { flags.arms.push_back(text); },
      "An arm, in quotes: any flags of the engine or of speculative decoding, --allocator, -m, and --binary PATH for "
      "another build of tarn. Give one for each arm");
  Limits& limits = flags.limits;
  group.option("-r,--rounds", "N", limits.rounds, cli::number<Index>(1, 100000),
               "Samples of each arm (until the intervals are narrow, or --max-time is used)");
  group.option("--max-time", "SECONDS", limits.seconds, cli::Parser<double>(parse_seconds),
               fmt::format("The time for all the samples, though five rounds always run ({})", limits.seconds));
  group.exclude("-r", {"--max-time"});
  group.option("--timeout", "SECONDS", limits.sample_seconds, cli::Parser<double>(parse_seconds),
               fmt::format("An arm fails if one sample takes longer ({})", limits.sample_seconds));
  group.option("--html", "FILE", flags.html, cli::any_text(), "Also write a page with charts");
  group.option("--csv", "FILE", flags.csv, cli::any_text(), "Also write a row for each arm");
  cli::define_trace(group, flags.trace);
}

void define_workload(const cli::Flags& group, AbFlags& flags) {
  WorkloadOptions& workload = flags.workload;
  group.option("--workload", "NAME", workload.name, workload_name(),
               "decode, prefill, chat, batch or serve, of random tokens or of your text (decode)");
  group.option("-n,--n-predict", "N", workload.new_tokens, cli::number<Index>(1, cli::kMaxTokens),
               "The tokens of each answer (the workload's own)");
  group.option("--requests", "N", workload.requests, cli::number<Index>(1, 1000000),
               fmt::format("The requests of serve ({}), or the first of -i (all)", kDefaultTrafficRequests));
  group.option("-s,--seed", "N", workload.seed, cli::number<std::uint64_t>(0, 1U << 30),
               "For the random tokens, and the traffic of serve (0)");
  flags.batch_file.define_input(group, "Run the requests of a batch file; -p or -f is then a table's template");
  group.option("--replay", "TRACE", flags.replay, cli::any_text(),
               "Time the allocators alone on a trace, with no model");
}

}  // namespace

void AbFlags::define(const cli::Flags& flags) {
  common.define(flags, cli::CommonFlags::ModelFlag::kOptional);
  define_comparing(flags.under("Comparing"), *this);
  define_workload(flags.under("Workload"), *this);
  text.define(flags);
  flags.under("").flag("--sample", is_sample, "");
  flags.exclude("--replay", {"-m", "--workload", "-n", "-p", "-f", "-i", "-s", "--requests", "--alloc-trace"});
  flags.exclude("-i", {"--workload", "-s", "--special", "--no-bos"});
  cli::explain_allocators(flags);
  setting.define(flags);
}

}  // namespace tarn::ab

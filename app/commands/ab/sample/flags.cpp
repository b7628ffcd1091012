#include "app/commands/ab/sample/flags.h"

#include "app/cli/engine_command.h"

namespace tarn::ab {

void AbFlags::define(const cli::Flags& flags) {
  common.define(flags, cli::CommonFlags::ModelFlag::kOptional);
  text.define(flags);
  std::vector<std::pair<std::string, std::string>> workloads;
  workloads.reserve(kWorkloads.size());
  for (const auto& name : kWorkloads) workloads.emplace_back(name, name);
  const cli::Flags group = flags.under("Comparing");
  group.option("--allocator", "NAME,…", arms, cli::list_of(cli::allocator_name()),
               "The first is the baseline; see below (the built-in ones that suit --device)",
               cli::Repeat::kJoinedByCommas);
  group.option("--workload", "NAME", workload, cli::one_of(workloads),
               "decode, prefill, chat or batch, of random tokens or of your text (decode)");
  group.option("-n,--n-predict", "N", new_tokens, cli::number<Index>(1, cli::kMaxTokens),
               "The tokens of each answer (the workload's own)");
  group.option("-r,--rounds", "N", rounds, cli::number<Index>(1, 100000),
               "Samples of each allocator (8 to 50, to fill about a minute)");
  group.option("--replay", "TRACE", replay, cli::any_text(), "Time the allocators alone on a trace, with no model");
  cli::define_trace(group, trace);
  group.option("--html", "FILE", html, cli::any_text(), "Also write a page with charts");
  group.option("--csv", "FILE", csv, cli::any_text(), "Also write a row for each allocator");
  flags.under("").flag("--sample", is_sample, "");
  flags.exclude("--replay", {"-m", "--workload", "-n", "-p", "-f", "--alloc-trace"});
  cli::explain_allocators(flags);
  engine.parallel = 4;
  engine.define(flags);
}

}  // namespace tarn::ab


#include "app/commands/batch/identity.h"
#include "app/commands/batch/runner.h"
#include "app/loading.h"
#include "app/terminal/interrupt.h"
#include "app/terminal/usage_report.h"
#include "core/log.h"
#include "core/os/machine.h"
#include "core/strings.h"

namespace tarn {
namespace batch {
namespace {

constexpr Index kShortestContext = 16;

// The parts of a model that need no weights.
struct Setup {
  Setup(const Options& options, const Source& source)
      : path(locate_model(options.model, Need::kWholeModel)),
        checkpoint(load_checkpoint(path, options.engine)),
        limits(engine_options(options.engine, checkpoint.config)),
        prompter(path, options) {
    limits.drafts = options.generate.drafts.value_or(false);
    limits.prefix_cache = !options.engine.no_prefix_cache;
    // Rather than fail every line.
    if (options.generate.template_file || (source.is_text && !options.generate.raw)) prompter.chat_template();
    prompter.warn_of_unused(options.generate.settings);
  }

  std::string path;
  Checkpoint checkpoint;
  EngineOptions limits;
  Prompter prompter;
};

void check(const Options& options, const Source& source) {
  Input input(source);
  Setup setup(options, source);
  const Planner planner(options, job_settings(options), setup.prompter, setup.checkpoint, setup.limits);
  Index requests = 0;
  Index failed = 0;
  Index given = 0;
  Index longest = 0;
  Index max_new = 0;
  for (; const std::optional<Entry> entry = input.next(); ++requests) {
    try {
      const Task task = planner.plan(*entry);
      const Index size = std::ssize(task.request.prompt);
      given += size;
      longest = std::max(longest, size);
      max_new += task.choices * std::min(task.request.max_new_tokens, planner.context() - size);
    } catch (const Error& failure) {
      ++failed;
      log::write(log::Level::kError, fmt::format("{}: {}", input_name(source.path), describe(*entry, failure)));
    }
  }
  if (options.json) {
    write_json({{"requests", requests},
                {"failed", failed},
                {"prompt_tokens", given},
                {"longest_prompt_tokens", longest},
                {"max_completion_tokens", max_new}});
  } else {
    write_output(fmt::format("{}, of which {} would fail; {} tokens in, {} in the longest prompt; at most {} out\n",
                             count_of(requests, "request"), failed, given, longest, max_new));
  }
  if (failed > 0) throw AlreadyReported(kPartlyFailed);
}

// Counts the requests, and checks the earlier answers against them. Returns whether those are the first, in order.
bool survey(const Source& source, Answers& earlier, Tally& tally) {
  bool is_in_order = true;
  Index last_line = 0;
  Index requests = 0;
  for (Input input(source); const std::optional<Entry> entry = input.next(); ++requests) {
    const Answers::Line* line = earlier.claim(*entry);
    if (line == nullptr) continue;
    is_in_order = is_in_order && tally.done_before == requests && std::exchange(last_line, line->number) < line->number;
    ++tally.done_before;
    tally.failed += line->has_failed ? 1 : 0;
  }
  tally.requests = requests;
  if (const std::optional<Index> stray = earlier.first_stray()) {
    throw Error(At(earlier.path()), fmt::format("line {} answers a request of another input or shard", *stray),
                "give another -o, or --overwrite, or delete that line");
  }
  return is_in_order;
}

Answers earlier_answers(const Output& output, bool overwrites) {
  if (!output.is_file() || overwrites) return {};
  try {
    return Answers(output.path());
  } catch (const Error& error) {
    throw error.with_remedy(error.remedy() + ", or give --overwrite");
  }
}

void generate(const Options& options, Source source, const std::string& output_path) {
  Output output(output_path);
  Answers earlier = earlier_answers(output, options.batch.overwrite);
  // An input must be checked before anything is added to its answers, and so be read twice.
  std::optional<Spool> spool;
  if (earlier.size() > 0 && !source.is_file()) source.path = spool.emplace(source.path).path();
  Input input(source);
  Tally tally;
  const bool is_in_order = !source.is_file() || survey(source, earlier, tally);

  Setup setup(options, source);
  const Identity job = identify(options, setup.checkpoint, setup.limits, setup.prompter, output_path, earlier.stamp());
  if (const std::string difference = job.stamp.difference_from(earlier.stamp().value_or(job.stamp));
      !difference.empty()) {
    throw Error(At(output_path), fmt::format("its answers were made with {}", difference),
                "repeat that command to resume, or give another -o, or --overwrite");
  }
  std::optional<LoadedModel> loaded;
  if (tally.requests != tally.done_before)
    loaded.emplace(options.engine, setup.checkpoint,
                   Job{.engine = setup.limits, .least_context = kShortestContext, .takes_turns = true});
  output.keep(earlier.whole_bytes());
  if (loaded && tally.done_before > 0)
    log::info("resuming after {} of {}", tally.done_before, count_of(*tally.requests, "request"));

  defer_all_signals();
  const Planner planner(options, job.settings, setup.prompter, setup.checkpoint, setup.limits);
  tally.start();
  try {
    if (loaded) {
      Runner runner(*loaded, planner, setup.prompter.tokenizer(), job.stamp, output, tally);
      runner.run(input, earlier);
      if (options.generate.stats) log_usage(loaded->model(), runner.kv_bytes());
    }
  } catch (const Interrupted&) {
    output.sync();
    tally.log_summary(false);
    throw;
  }
  output.sync();
  if (!is_in_order) {
    Answers all(output_path);
    write_in_order(source, {&all, 1}, output_path);
  }
  tally.log_summary(true);
  JsonOutput summary = tally.to_json();
  summary["peak_rss_bytes"] = peak_rss_bytes();
  if (options.json) write_json(summary);
  if (tally.failed > 0) throw AlreadyReported(kPartlyFailed);
}

}  // namespace
}  // namespace batch

void batch_command(const Options& options) {
  const BatchFlags& flags = options.batch;
  const batch::Source source = {flags.input, flags.reads_text(), flags.shard};
  if (options.generate.settings.seed == -1)
    throw UsageError("a batch with a random seed could not resume", "give -s a number");
  if (flags.check) return batch::check(options, source);
  if (flags.output.empty()) throw UsageError("-o is missing", "give a file for the answers, or - for standard output");
  const std::string output = replace_all(flags.output, "{shard}", std::to_string(flags.shard.index));
  if (options.json && output == "-")
    throw UsageError("--json and -o - would both write to standard output", "drop one");
  if (batch::is_same_file(output, flags.input)) throw Error(At(output), "this is the input itself", "give another -o");
  batch::generate(options, source, output);
}

}  // namespace tarn

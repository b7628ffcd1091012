
#include "app/cli/engine_command.h"
#include "app/cli/generate_flags.h"
#include "app/cli/text_flags.h"
#include "app/commands/batch/file_flags.h"
#include "app/commands/batch/identity.h"
#include "app/commands/batch/runner.h"
#include "app/commands/commands.h"
#include "app/terminal/usage_report.h"
#include "core/log.h"
#include "core/os/machine.h"

namespace tarn {
namespace batch {
namespace {

ExitStatus check(Input& input, const Source& source, const Job& job, bool as_json) {
  const Planner planner(job.model, job.defaults(), job.is_raw, job.load.engine.context);
  Index requests = 0;
  Index failed = 0;
  Index given = 0;
  Index longest = 0;
  Index max_new = 0;
  for (; const std::optional<Entry> entry = input.next(); ++requests) {
    try {
      const Task task = planner.plan(*entry);
      given += task.exchange->usage({}).prompt;
      for (const PreparedRequest& request : task.requests) {
        longest = std::max(longest, request.prompt_tokens());
        max_new += std::min(request.engine.max_new_tokens, planner.context() - request.prompt_tokens());
      }
    } catch (const Error& failure) {
      ++failed;
      log::write(log::Level::kError, fmt::format("{}: {}", input_name(source.path), describe(*entry, failure)));
    }
  }
  if (as_json) {
    write_json({{"requests", requests},
                {"failed", failed},
                {"prompt_tokens", given},
                {"longest_prompt_tokens", longest},
                {"max_completion_tokens", max_new}});
  } else {
    write_output(fmt::format("{}, of which {} would fail; {} tokens in, {} in the longest prompt; at most {} out\n",
                             count_of(requests, "request"), failed, given, longest, max_new));
  }
  return failed > 0 ? kPartlyFailed : kDone;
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

void require_same_job(const Stamp& stamp, const Answers& earlier) {
  const std::string difference = stamp.difference_from(earlier.stamp().value_or(stamp));
  if (difference.empty()) return;
  throw Error(At(earlier.path()), "its answers were made with " + difference,
              "repeat that command to resume, or give another -o, or --overwrite");
}

class BatchCommand final : public cli::EngineCommand {
  Description describe() const override {
    return {"batch",
            "A file of requests in, a file of answers out; the same command resumes",
            {"tarn batch -m model.gguf -i in.jsonl -o out.jsonl",
             "tarn batch -m model.gguf -i prompts.txt -o labels.jsonl -j schema.json"}};
  }

  void define(const cli::Flags& flags) override {
    common().define(flags);
    files_.define(flags);
    const cli::Flags group = flags.under("Files");
    group.option("--shard", "I/N", shard_, cli::Parser<Shard>(Shard::parse),
                 "Every Nth request, from I on; or slurm. {shard} in -o becomes I");
    group.flag("--check", only_checks_, "Only validate the requests, and count their tokens");
    text_.define_tokenizing(flags);
    generate_.define(flags);
    engine_flags().parallel = 16;
    define_engine(flags);
  }

  ExitStatus execute() override {
    const Source source = files_.source(shard_);
    if (generate_.settings.seed == -1)
      throw UsageError("a batch with a random seed could not resume", "give -s a number");
    if (only_checks_) {
      Input input(source);
      const Model model = open(generate_.read_template());
      return check(input, source, job_for(model), common().json);
    }
    if (files_.output.empty())
      throw UsageError("-o is missing", "give a file for the answers, or - for standard output");
    const std::string output = replace_all(files_.output, "{shard}", std::to_string(shard_.index));
    if (common().json && output == "-")
      throw UsageError("--json and -o - would both write to standard output", "drop one");
    if (is_same_file(output, files_.input)) throw Error(At(output), "this is the input itself", "give another -o");
    return answer(source, output);
  }

  Job job_for(const Model& model) {
    const LoadOptions load = shared_load_options(model, generate_.drafts);
    // A template that every line needs fails the job, rather than each line.
    const InputProcessor& input = model.input_processor();
    if (generate_.template_file || (files_.source().is_text && !generate_.raw)) input.chat_template();
    input.warn_of_unused(generate_.settings);
    return {model, load, {generate_.settings, generate_.system_prompt, text_.tokenizer_options()}, generate_.raw};
  }

  ExitStatus answer(Source source, const std::string& output_path) {
    Output output(output_path);
    Answers earlier = earlier_answers(output, files_.overwrite);
    // An input must be checked before anything is added to its answers, and so be read twice.
    std::optional<Spool> spool;
    if (earlier.size() > 0 && !source.is_file()) source.path = spool.emplace(source.path).path();
    Input input(source);
    Tally tally;
    const bool is_in_order = !source.is_file() || survey(source, earlier, tally);

    const Model model = open(generate_.read_template());
    const Job job = job_for(model);
    const Identity identity = identify(job, files_.source(shard_), output_path, earlier.stamp());
    require_same_job(identity.stamp, earlier);
    std::optional<Service> service;
    if (tally.requests != tally.done_before) service.emplace(model, job.load);
    output.keep(earlier.whole_bytes());
    if (service && tally.done_before > 0)
      log::info("resuming after {} of {}", tally.done_before, count_of(*tally.requests, "request"));

    defer_all_signals();
    const Planner planner(model, identity.defaults, job.is_raw, job.load.engine.context);
    tally.start();
    try {
      if (service) Runner(*service, planner, identity.stamp, output, tally).run(input, earlier);
    } catch (const Interrupted&) {
      output.sync();
      tally.log_summary(false);
      throw;
    }
    if (service && generate_.stats) log_usage(*service);
    output.sync();
    if (!is_in_order) {
      Answers all(output_path);
      write_in_order(source, {&all, 1}, output_path);
    }
    tally.log_summary(true);
    OrderedJson summary = tally.to_json();
    summary["peak_rss_bytes"] = peak_rss_bytes();
    if (common().json) write_json(summary);
    return tally.failed > 0 ? kPartlyFailed : kDone;
  }

  FileFlags files_;
  Shard shard_;
  bool only_checks_ = false;
  cli::TextFlags text_;
  cli::GenerateFlags generate_;
};

}  // namespace
}  // namespace batch

std::unique_ptr<cli::Command> make_batch_command() { return std::make_unique<batch::BatchCommand>(); }

}  // namespace tarn

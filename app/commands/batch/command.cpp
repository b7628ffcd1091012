#include "app/cli/engine_command.h"
#include "app/cli/file_uses.h"
#include "app/cli/generate_flags.h"
#include "app/cli/label_flags.h"
#include "app/cli/text_flags.h"
#include "app/commands/batch/check.h"
#include "app/commands/batch/file_flags.h"
#include "app/commands/batch/output/destination.h"
#include "app/commands/batch/resume.h"
#include "app/commands/batch/runner.h"
#include "app/commands/commands.h"
#include "app/table/file_kind.h"
#include "app/terminal/usage_report.h"
#include "core/log.h"
#include "core/os/machine.h"

namespace tarn {
namespace batch {
namespace {

TablePlan table_plan_for(const Source& source, const Job& job, std::span<const SchemaField> fields) {
  TablePlan plan = {.encoding = source.options().encoding,
                    .has_labels = !job.given.labelling.labels.empty(),
                    .has_schema = job.given.settings.json_schema.has_value()};
  if (source.prompt()) plan.reads = source.prompt()->names();
  for (const SchemaField& field : fields) {
    plan.fields.push_back(field.name);
    if (field.has_confidence) plan.scored.push_back(field.name);
  }
  return plan;
}

class BatchCommand final : public cli::EngineCommand {
  Description describe() const override {
    return {"batch",
            "A table or a file of requests in, the answers out; the same command resumes",
            {"tarn batch model.gguf -i tickets.csv -p '{body}' --choices billing,bug,other -o labelled.csv",
             "tarn batch model.gguf -i in.jsonl -o out.jsonl",
             "tarn batch model.gguf -i prompts.txt -o labels.jsonl -j schema.json"}};
  }

  void define(const cli::Flags& flags) override {
    common().define(flags);
    files_.define(flags);
    define_job(flags);
    text_.define_tokenizing(flags);
    generate_.define(flags);
    labels_.define(flags);
    engine_flags().parallel = 16;
    define_engine(flags);
    flags.explain(fmt::format("Defaults that differ from other commands':\n  {:<30}{}\n  {:<30}{}\n",
                              "-n, --n-predict N", kDefaultNewTokens, "-s, --seed N",
                              "0; each request's seed is derived from it and its custom_id"));
  }

  void define_job(const cli::Flags& flags) {
    const cli::Flags group = flags.under("Job");
    group.option("-p,--prompt", "TEXT", text_.prompt, cli::any_text(),
                 R"(A template that makes each row of a table a request: {name} is a column's cell, \n a newline)");
    group.option("-f,--file", "FILE", text_.file, cli::any_text(), "A file with that template");
    flags.exclude("-p", {"-f"});
    group.option("--limit", "N", limit_, cli::number<Index>(1, kUnlimited), "Answer only the first N, as a trial");
    const auto kinds = cli::one_of<bool Redo::*>({{"truncated", &Redo::truncated}, {"failed", &Redo::failed}});
    const cli::Parser<void> add_redo = [this, kinds](const std::string& text) {
      for (bool Redo::*kind : cli::list_of(kinds)(text)) redo_.*kind = true;
    };
    group.action("--redo", "KIND", add_redo.suggesting(kinds.suggestions),
                 "Answer again those that were truncated, or that failed; -n and -c may be larger than before");
    flags.exclude("--redo", {"--overwrite"});
    group.option("--shard", "I/N", shard_, cli::Parser<Shard>(Shard::parse),
                 "Every Nth request, from I on; or slurm. {shard} in -o becomes I");
    group.flag("--check", only_checks_, "Only validate the requests, and count their tokens");
  }

  ExitStatus execute() override {
    if (generate_.settings.seed == -1)
      throw UsageError("a batch with a random seed could not resume", "give -s a number");
    SourceOptions options = files_.source(files_.read_prompt_template(text_));
    options.shard = shard_;
    options.limit = limit_;
    if (only_checks_) {
      const Source source(options, /*is_read_again=*/false);
      const Model model = open(generate_.read_template());
      return check(source, job_for(model, source), common().json);
    }
    if (files_.output.empty())
      throw UsageError("-o is missing", "give a file for the answers, or - for standard output");
    const std::string output = replace_all(files_.output, "{shard}", std::to_string(shard_.index));
    files_.check_output(common().json);
    cli::claim_output("--output", output);
    if (table::has_workbook_name(output))
      log::warn("{} gets JSON lines; for a table, give a name that ends in .csv", output);

    Destination destination(output, files_.overwrite);
    // An input must be checked before anything is added to its answers, and so be read twice.
    const Source source(options, destination.is_table() || destination.earlier().stamp());
    return answer(source, destination);
  }

  Job job_for(const Model& model, const Source& source) {
    const LoadOptions load = shared_load_options(model, generate_.drafts);
    // A template that every line needs fails the job, rather than each line.
    const InputProcessor& input = model.input_processor();
    const bool has_only_prompts = source.options().is_text || source.prompt();
    if (generate_.template_file || (has_only_prompts && !generate_.raw)) input.chat_template();
    if (has_only_prompts) labels_.require_schema(generate_.settings);  // other requests may bring their own
    input.warn_of_unused(generate_.settings);
    return {model,
            load,
            {generate_.settings, generate_.system_prompt, text_.tokenizer_options(), labels_.options},
            generate_.raw};
  }

  ExitStatus answer(const Source& source, Destination& destination) {
    Input input(source);
    const Model model = open(generate_.read_template());
    Job job = job_for(model, source);
    const bool has_table = source.prompt() || destination.is_table();
    job.given.labelling.scores_fields = has_table;
    const std::optional<JsonText>& schema = generate_.settings.json_schema;
    const std::vector<SchemaField> fields = schema ? top_level_fields(schema->text) : std::vector<SchemaField>();
    const TablePlan plan = table_plan_for(source, job, fields);

    Answers& earlier = destination.earlier();
    Identity identity =
        identify(job, model_checksum(job), source.options(), destination.lines().path(), earlier.stamp());
    // As with any output, whoever deletes it may start another job under its name.
    if (destination.is_table_gone() && !redo_.any() && !can_resume(identity, source, earlier)) {
      log::info("starting afresh, since the table of another job has gone");
      earlier = {};
      identity = identify(job, identity.stamp.model, source.options(), destination.lines().path(), {});
    }
    JobStats stats({labels_.options.labels, fields});
    const bool is_in_order = resume(identity, source, redo_, earlier, stats);
    std::optional<Service> service;
    if (stats.requests != stats.done_before) service.emplace(model, job.load);
    destination.begin(/*has_work=*/service.has_value());
    if (service && stats.done_before > 0)
      log::info("resuming after {} of {}", stats.done_before, count_of(*stats.requests, "request"));

    defer_all_signals();
    const Planner planner(model, identity.defaults, job.is_raw, job.load.engine.context);
    const LineFormat format = {identity.stamp, has_table || plan.has_labels ? plan.to_json() : nullptr};
    stats.start();
    try {
      if (service) Runner(*service, planner, format, destination.lines(), stats).run(input, earlier);
      if (service && generate_.stats) log_usage(*service);
      service.reset();
      destination.finish(source, plan, is_in_order);
    } catch (const Interrupted&) {
      destination.lines().sync();
      stats.log_summary(false);
      throw;
    }
    stats.log_summary(true);
    OrderedJson summary = stats.to_json();
    summary["peak_rss_bytes"] = peak_rss_bytes();
    if (common().json) write_json(summary);
    return stats.failed > 0 ? kPartlyFailed : kDone;
  }

  FileFlags files_;
  Shard shard_;
  Index limit_ = kUnlimited;
  Redo redo_;
  bool only_checks_ = false;
  cli::TextFlags text_;
  cli::GenerateFlags generate_;
  cli::LabelFlags labels_;
};

}  // namespace
}  // namespace batch

std::unique_ptr<cli::Command> make_batch_command() { return std::make_unique<batch::BatchCommand>(); }

}  // namespace tarn

#include <filesystem>

#include "app/cli/common_flags.h"
#include "app/cli/file_uses.h"
#include "app/commands/batch/file_flags.h"
#include "app/commands/batch/output/answer_table.h"
#include "app/commands/batch/output/output.h"
#include "app/commands/commands.h"
#include "app/table/file_kind.h"
#include "app/terminal/streams.h"
#include "core/log.h"

namespace tarn {
namespace batch {
namespace {

constexpr Index kMissingToName = 10;

Answers read_part(const std::string& path) {
  if (!is_table_output(path)) return Answers(path);
  const std::string answers_path = answers_path_for(path);
  if (!file_version(answers_path))
    throw Error(At(path), fmt::format("its answers are in {}, which is missing", answers_path), "copy that file too");
  cli::note_file("SHARD", answers_path);
  Answers answers(answers_path);
  require_unedited_table(path, answers, fmt::format("name {} to merge without the changes", answers_path));
  return answers;
}

// Limits may differ, where a shard has nothing to redo.
void require_one_job(const std::vector<Answers>& parts) {
  const Answers* first = nullptr;
  Stamp all;
  for (const Answers& part : parts) {
    if (!part.stamp()) continue;
    if (first == nullptr) {
      first = &part;
      all = *part.stamp();
    }
    if (const std::string difference = all.difference_from(*part.stamp()); !difference.empty())
      throw Error(At(part.path()), fmt::format("unlike {}, it was made with {}", first->path(), difference),
                  "run that shard again");
    all.absorb(*part.stamp());
  }
  for (const Answers& part : parts) {
    if (!part.stamp() || !part.stamp()->details || !all.details || !part.has_truncated_lines()) continue;
    const TokenLimits limits = part.stamp()->details->limits;
    if (limits.max_tokens == all.details->limits.max_tokens) continue;
    throw Error(At(part.path()),
                fmt::format("unlike other shards, it was made with {}", limits.flags_unlike(all.details->limits)),
                "run that shard again with their limits and --redo truncated");
  }
}

TablePlan table_plan_of(const std::vector<Answers>& parts) {
  for (const Answers& part : parts) {
    if (part.table_plan()) return *part.table_plan();
  }
  return {};
}

void check_destination(const FileFlags& flags) {
  cli::claim_output("--output", flags.output);
  std::error_code ignored;
  if (!flags.overwrite && std::filesystem::is_regular_file(flags.output, ignored) &&
      !std::filesystem::is_empty(flags.output))
    throw Error(At(flags.output), "the file exists", "give another -o, or --overwrite");
}

struct Coverage {
  Index requests = 0;
  Index failed = 0;
  std::vector<std::string> missing;
};

Coverage check_coverage(const Source& source, std::vector<Answers>& parts) {
  Coverage coverage;
  for (Input input(source); const std::optional<Entry> entry = input.next(); ++coverage.requests) {
    const Answers::Line* found = claim_in(parts, *entry).line;
    if (found == nullptr) coverage.missing.push_back(entry->custom_id);
    if (found != nullptr && found->has_failed) ++coverage.failed;
  }
  for (const Answers& part : parts) {
    if (const Answers::Line* stray = part.first_stray())
      throw Error(At(part.path()), fmt::format("line {} answers a request of another input", stray->number),
                  "give -i the input of the shards");
  }
  return coverage;
}

class MergeCommand final : public cli::Command {
  Description describe() const override {
    return {"merge", "The outputs of a batch's shards, as one", {"tarn merge -i in.jsonl -o all.jsonl out-*.jsonl"}};
  }

  void define(const cli::Flags& flags) override {
    common_.define(flags, cli::CommonFlags::ModelFlag::kNone);
    files_.define(flags);
    flags.arguments("SHARD", parts_, "The shards' outputs, in any order");
    for (const char* name : {"-o", "SHARD"}) flags.require(name);
  }

  ExitStatus run(const cli::CommandLine& /*command_line*/) override {
    files_.check_output(common_.json);
    check_destination(files_);
    std::optional<Output> lock;
    if (files_.output != "-" && std::filesystem::is_regular_file(files_.output)) lock.emplace(files_.output);
    std::vector<Answers> parts;
    parts.reserve(parts_.size());
    for (const std::string& path : parts_) parts.push_back(read_part(path));
    require_one_job(parts);
    const TablePlan plan = table_plan_of(parts);
    SourceOptions options =
        files_.source(plan.reads.empty() ? std::nullopt : std::optional(table::template_naming(plan.reads)));
    if (options.encoding.empty()) options.encoding = plan.encoding;
    if (std::ranges::none_of(parts, [](const Answers& part) { return part.stamp().has_value(); }) &&
        table::has_table_name(files_.input))
      throw Error("the shards have no answers yet", "finish them first");
    const Source source(options, /*is_read_again=*/true);
    const auto [requests, failed, missing] = check_coverage(source, parts);
    if (missing.empty() && table::has_table_name(files_.output)) {
      write_table(source, parts, plan, files_.output, [](std::uint64_t /*checksum*/) {});
    } else if (missing.empty()) {
      write_in_order(source, parts, files_.output);
    }
    if (common_.json) write_json({{"requests", requests}, {"failed", failed}, {"missing", missing}});
    if (!missing.empty()) {
      const Index named = std::min(std::ssize(missing), kMissingToName);
      throw Error(
          fmt::format("{} of {} missing, so nothing is written: {}{}", missing.size(), count_of(requests, "answer"),
                      list_names(std::span(missing).first(named), std::identity{}),
                      named < std::ssize(missing) ? ", and more that --json lists" : ""),
          "finish their shards, and name every shard's file");
    }
    log::info("merged {}, of which {} failed", count_of(requests, "answer"), failed);
    return failed > 0 ? kPartlyFailed : kDone;
  }

  cli::CommonFlags common_;
  FileFlags files_;
  std::vector<std::string> parts_;
};

}  // namespace
}  // namespace batch

std::unique_ptr<cli::Command> make_merge_command() { return std::make_unique<batch::MergeCommand>(); }

}  // namespace tarn

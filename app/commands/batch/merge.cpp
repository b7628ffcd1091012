#include <filesystem>

#include "app/cli/common_flags.h"
#include "app/commands/batch/file_flags.h"
#include "app/commands/batch/output/answers.h"
#include "app/commands/batch/output/output.h"
#include "app/commands/commands.h"
#include "core/log.h"

namespace tarn {
namespace batch {
namespace {

constexpr Index kMissingToName = 10;

std::vector<Answers> read_parts(const std::vector<std::string>& paths) {
  std::vector<Answers> parts;
  const Answers* first = nullptr;
  parts.reserve(paths.size());
  for (const std::string& path : paths) {
    const Answers& part = parts.emplace_back(path);
    if (!part.stamp()) continue;
    if (first == nullptr) first = &part;
    if (const std::string difference = first->stamp()->difference_from(*part.stamp()); !difference.empty())
      throw Error(At(path), fmt::format("unlike {}, it was made with {}", first->path(), difference),
                  "run that shard again");
  }
  return parts;
}

void check_destination(const FileFlags& flags, const std::vector<std::string>& parts) {
  if (is_same_file(flags.output, flags.input))
    throw Error(At(flags.output), "this is the input itself", "give another -o");
  for (const std::string& part : parts) {
    if (is_same_file(flags.output, part)) throw Error(At(flags.output), "this is one of the shards", "give another -o");
  }
  std::error_code ignored;
  if (!flags.overwrite && std::filesystem::is_regular_file(flags.output, ignored) &&
      !std::filesystem::is_empty(flags.output))
    throw Error(At(flags.output), "the file exists", "give another -o, or --overwrite");
}

struct Census {
  Index requests = 0;
  Index failed = 0;
  std::vector<std::string> missing;
};

Census take_census(const Source& source, std::vector<Answers>& parts) {
  Census census;
  for (Input input(source); const std::optional<Entry> entry = input.next(); ++census.requests) {
    const Answers::Line* found = claim_in(parts, *entry).line;
    if (found == nullptr) census.missing.push_back(entry->custom_id);
    if (found != nullptr && found->has_failed) ++census.failed;
  }
  for (const Answers& part : parts) {
    if (const std::optional<Index> stray = part.first_stray())
      throw Error(At(part.path()), fmt::format("line {} answers a request of another input", *stray),
                  "give -i the input of the shards");
  }
  return census;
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
    if (common_.json && files_.output == "-")
      throw UsageError("--json and -o - would both write to standard output", "drop one");
    check_destination(files_, parts_);
    std::optional<Output> lock;
    if (files_.output != "-" && std::filesystem::is_regular_file(files_.output)) lock.emplace(files_.output);
    Source source = files_.source();
    std::optional<Spool> spool;
    if (!source.is_file()) source.path = spool.emplace(source.path).path();
    std::vector<Answers> parts = read_parts(parts_);
    const auto [requests, failed, missing] = take_census(source, parts);
    if (missing.empty()) write_in_order(source, parts, files_.output);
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

#include <filesystem>

#include "app/commands/batch/answers.h"
#include "app/commands/batch/output.h"
#include "app/options.h"
#include "app/terminal/interrupt.h"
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

void check_destination(const BatchFlags& flags) {
  if (is_same_file(flags.output, flags.input))
    throw Error(At(flags.output), "this is the input itself", "give another -o");
  for (const std::string& part : flags.parts) {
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

}  // namespace
}  // namespace batch

void merge_command(const Options& options) {
  const BatchFlags& flags = options.batch;
  if (options.json && flags.output == "-")
    throw UsageError("--json and -o - would both write to standard output", "drop one");
  batch::check_destination(flags);
  std::optional<batch::Output> lock;
  if (flags.output != "-" && std::filesystem::is_regular_file(flags.output)) lock.emplace(flags.output);
  batch::Source source = {flags.input, flags.reads_text()};
  std::optional<Spool> spool;
  if (!source.is_file()) source.path = spool.emplace(source.path).path();
  std::vector<batch::Answers> parts = batch::read_parts(flags.parts);
  const auto [requests, failed, missing] = batch::take_census(source, parts);
  if (missing.empty()) batch::write_in_order(source, parts, flags.output);
  if (options.json) write_json({{"requests", requests}, {"failed", failed}, {"missing", missing}});
  if (!missing.empty()) {
    const Index named = std::min(std::ssize(missing), batch::kMissingToName);
    throw Error(fmt::format("{} of {} missing, so nothing is written: {}{}", missing.size(),
                            count_of(requests, "answer"), list_names(std::span(missing).first(named), std::identity{}),
                            named < std::ssize(missing) ? ", and more that --json lists" : ""),
                "finish their shards, and name every shard's file");
  }
  log::info("merged {}, of which {} failed", count_of(requests, "answer"), failed);
  if (failed > 0) throw AlreadyReported(kPartlyFailed);
}

}  // namespace tarn

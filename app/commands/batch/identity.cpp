#include "app/commands/batch/identity.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "app/loading.h"
#include "core/log.h"
#include "models/runtime/fingerprint.h"

namespace tarn::batch {
namespace {

namespace fs = std::filesystem;

constexpr Index kDefaultNewTokens = 2048;

// Empty for a model whose requests must all be raw.
std::string template_source(Prompter& prompter) {
  try {
    return prompter.chat_template().source();
  } catch (const Error&) {
    return "";
  }
}

// Of a pipe, nothing is known.
Checksum checksum_of(const std::string& input) {
  Checksum sum;
  if (input == "-" || !fs::is_regular_file(input)) return sum;
  const MappedFile file(input);
  for (Index at = 0; at < file.size(); at += 4 * kMiB) {
    sum.add(file.text().substr(at, 4 * kMiB));
    file.release(file.data() + at, 4 * kMiB);
  }
  return sum;
}

// The first shard to start leaves its date beside the outputs. It is a link, as that appears whole or not at all.
std::string date_among_shards(const fs::path& note, const std::string& own_date) {
  std::error_code failure;
  fs::create_symlink(own_date, note, failure);
  std::string date = fs::read_symlink(note, failure);
  if (failure) throw Error(At(note.string()), "cannot leave the date for the other shards", "give them all one --date");
  if (date != own_date) log::info("the chat template sees the date {}, from {}", date, note.string());
  return date;
}

}  // namespace

Settings job_settings(const Options& options) {
  Settings defaults;
  defaults.seed = 0;
  defaults.max_tokens = kDefaultNewTokens;
  defaults.date = today();
  return defaults.overridden_by(options.generate.settings);
}

// Outputs of earlier versions are resumed by these sums, so what goes into them must stay as it is.
Identity identify(const Options& options, const Checkpoint& checkpoint, const EngineOptions& limits, Prompter& prompter,
                  const std::string& output_path, const std::optional<Stamp>& earlier) {
  Checksum model = fingerprint(checkpoint, model_options(options.engine), limits);
  for (const Vocabulary::Piece& piece : prompter.tokenizer().vocabulary().pieces) model.add(piece.text);

  Settings settings = job_settings(options);
  JsonOutput described = prompter.with_defaults(settings).to_json();
  std::string date = described["date"];
  described.erase("date");
  const std::string source = template_source(prompter);
  Checksum sum = Checksum().add(described.dump()).add(source).add(options.generate.system_prompt.value_or(""));
  sum.add_numbers(limits.context, options.generate.raw, options.text.special, options.text.no_bos);

  const bool is_date_read = source.find("strftime_now") != std::string::npos;
  const Index shards = options.batch.shard.count;
  if (!options.generate.settings.date && earlier) {
    date = earlier->date;
  } else if (!options.generate.settings.date && is_date_read && shards > 1) {
    if (output_path == "-") throw UsageError("the chat template reads the date", "give all shards one --date");
    const Checksum job = checksum_of(options.batch.input).add_numbers(model.value(), sum.value(), shards);
    date =
        date_among_shards(fs::path(output_path).replace_filename(fmt::format(".tarn-date-{:016x}", job.value())), date);
  }
  at_place("the job's date", [&] { find_setting("date")->parse(settings, date); });
  if (is_date_read) sum.add(date);
  return {settings, {date, model.value(), sum.value()}};
}

}  // namespace tarn::batch

#include "app/commands/batch/identity.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/log.h"
#include "models/runtime/fingerprint.h"
#include "models/service/messages.h"

namespace tarn::batch {
namespace {

namespace fs = std::filesystem;

constexpr Index kDefaultNewTokens = 2048;

// Empty for a model whose requests must all be raw.
std::string template_source(const Model& model) {
  try {
    return model.input_processor().chat_template().source();
  } catch (const Error&) {
    return "";
  }
}

// Whether tarn puts a BOS before this job's chats, because their template has none.
bool adds_bos_to_chats(const Model& model, const api::RequestDefaults& defaults) {
  Request probe;
  probe.input = ChatInput{OrderedJson::array({make_message("user", "a")}), defaults.system_prompt};
  probe.settings = defaults.settings;
  probe.tokenizer = defaults.tokenizer;
  try {
    const std::vector<Token> tokens = model.input_processor().render(probe).tokens;
    probe.tokenizer.add_bos = false;
    return tokens != model.input_processor().render(probe).tokens;
  } catch (const Error&) {
    return false;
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

api::RequestDefaults Job::defaults() const {
  Settings own;
  own.seed = 0;
  own.max_tokens = kDefaultNewTokens;
  own.date = today();
  return {own.overridden_by(given.settings), given.system_prompt, given.tokenizer};
}

// Outputs of earlier versions are resumed by these sums, so what goes into them must stay as it is.
Identity identify(const Job& job, const Source& source, const std::string& output_path,
                  const std::optional<Stamp>& earlier) {
  Checksum model = fingerprint(job.model.checkpoint(), job.load.runner, job.load.engine);
  for (const Vocabulary::Piece& piece : job.model.tokenizer().vocabulary().pieces) model.add(piece.text);

  api::RequestDefaults defaults = job.defaults();
  OrderedJson described = job.model.input_processor().with_defaults(defaults.settings).to_json();
  std::string date = described["date"];
  described.erase("date");
  const std::string chat_template = template_source(job.model);
  const std::string system_prompt = defaults.system_prompt.value_or(job.model.input_processor().system_prompt());
  Checksum sum = Checksum().add(described.dump()).add(chat_template).add(system_prompt);
  sum.add_numbers(job.load.engine.context, job.is_raw, defaults.tokenizer.special_tokens, !defaults.tokenizer.add_bos);

  const bool is_date_read = chat_template.find("strftime_now") != std::string::npos;
  const Index shards = source.shard.count;
  if (!job.given.settings.date && earlier) {
    date = earlier->date;
  } else if (!job.given.settings.date && is_date_read && shards > 1) {
    if (output_path == "-") throw UsageError("the chat template reads the date", "give all shards one --date");
    const Checksum all = checksum_of(source.path).add_numbers(model.value(), sum.value(), shards);
    date =
        date_among_shards(fs::path(output_path).replace_filename(fmt::format(".tarn-date-{:016x}", all.value())), date);
  }
  at_place("the job's date", [&] { find_setting("date")->read(defaults.settings, date); });
  if (is_date_read) sum.add(date);
  if (!job.is_raw && adds_bos_to_chats(job.model, defaults)) {
    if (earlier && earlier->settings == sum.value()) {
      log::warn("the earlier answers' prompts lacked the BOS that this model needs; --overwrite answers them again");
    } else {
      sum.add("bos");
    }
  }
  return {defaults, {date, model.value(), sum.value()}};
}

}  // namespace tarn::batch

#include "app/commands/batch/identity.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/log.h"
#include "models/runtime/fingerprint.h"
#include "models/service/messages.h"

namespace tarn::batch {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBos = "bos";  // in the checksum of a job whose chats get a BOS from tarn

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

// A job's settings as a checksum. Outputs of earlier versions are resumed by it, so what goes into it must stay as it
// is, and a new setting may count only where it is given.
class JobSettings {
 public:
  JobSettings(const Job& job, const SourceOptions& source)
      : job_(job),
        defaults_(job.defaults()),
        settings_(job.model.input_processor().with_defaults(defaults_.settings).to_json()),
        date_(settings_["date"].get<std::string>()),
        chat_template_(template_source(job.model)),
        system_prompt_(defaults_.system_prompt.value_or(job.model.input_processor().system_prompt())),
        prompt_template_(source.prompt_template) {
    settings_.erase("date");
  }

  const std::string& date() const { return date_; }
  void set_date(std::string date) { date_ = std::move(date); }
  bool is_date_read() const { return chat_template_.find("strftime_now") != std::string::npos; }

  Checksum undated_sum() const { return add_context(sum_before_context(max_tokens()), job_.load.engine.context); }
  Checksum sum() const { return add_date(undated_sum()); }

  Stamp::Details details() const {
    const Checksum unlimited = add_date(add_context(sum_before_context(0), 0));
    return {unlimited.value(), {as_limit(max_tokens()), job_.load.engine.context}, digest_of(values_by_flag())};
  }

  // A stamp of version 1 does not tell its limits, so this tries the usual ones.
  std::optional<TokenLimits> limits_behind(std::uint64_t settings) const {
    constexpr Index kMaxTried = 8192;
    std::vector<Index> contexts = {job_.load.engine.context, job_.model.default_context()};
    for (Index context = 64; context <= kMiB; context *= 2) contexts.push_back(context);
    const auto with = [&](Index tokens) -> std::optional<TokenLimits> {
      const Checksum start = sum_before_context(tokens);
      for (const Index context : contexts) {
        Checksum tried = add_date(add_context(start, context));
        if (tried.value() == settings || tried.add(kBos).value() == settings) return {{as_limit(tokens), context}};
      }
      return {};
    };
    std::optional<TokenLimits> found = with(max_tokens());
    for (Index tokens = -1; !found && tokens <= kMaxTried; ++tokens) found = with(tokens);
    return found;
  }

 private:
  static Index as_limit(Index tokens) { return tokens < 0 ? kUnlimited : tokens; }
  Index max_tokens() const { return settings_["max_tokens"].get<Index>(); }

  Checksum sum_before_context(Index tokens) const {
    OrderedJson settings = settings_;
    settings["max_tokens"] = tokens;
    Checksum sum = Checksum().add(settings.dump()).add(chat_template_).add(system_prompt_);
    if (prompt_template_) sum.add("prompt").add(*prompt_template_);
    for (const std::string& label : defaults_.labelling.labels) sum.add("label").add(label);
    if (defaults_.labelling.shows_schema) sum.add("schema in prompt");
    return sum;
  }

  Checksum add_context(Checksum sum, Index context) const {
    return sum.add_numbers(context, job_.is_raw, defaults_.tokenizer.special_tokens, !defaults_.tokenizer.add_bos);
  }

  Checksum add_date(Checksum sum) const { return is_date_read() ? sum.add(date_) : sum; }

  std::map<std::string, std::string> values_by_flag() const {
    const EngineOptions& engine = job_.load.engine;
    const QuantPreset* preset = job_.load.runner.weights.preset;
    std::map<std::string, std::string> values = {
        {"kv", fmt::format("{} {}", layout_of(engine.key_type).name, layout_of(engine.value_type).name)},
        {"weights", preset == nullptr ? "" : std::string(preset->name)},
        {"chat-template-file", chat_template_},
        {"system-prompt", system_prompt_},
        {"raw", fmt::to_string(job_.is_raw)},
        {"special", fmt::to_string(defaults_.tokenizer.special_tokens)},
        {"no-bos", fmt::to_string(defaults_.tokenizer.add_bos)},
        {"prompt", prompt_template_.value_or("")},
        {"choices", list_names(defaults_.labelling.labels, std::identity{})},
        {"schema-in-prompt", fmt::to_string(defaults_.labelling.shows_schema)},
        {"date", is_date_read() ? date_ : ""}};
    for (const auto& setting : settings_.items()) {
      if (setting.key() != "max_tokens") values.emplace(find_setting(setting.key())->alias, setting.value().dump());
    }
    return values;
  }

  const Job& job_;
  api::RequestDefaults defaults_;
  OrderedJson settings_;  // without the date
  std::string date_;
  std::string chat_template_;
  std::string system_prompt_;
  std::optional<std::string> prompt_template_;
};

}  // namespace

api::RequestDefaults Job::defaults() const {
  Settings own;
  own.seed = 0;
  own.max_tokens = kDefaultNewTokens;
  own.date = today();
  return {own.overridden_by(given.settings), given.system_prompt, given.tokenizer, given.labelling};
}

std::uint64_t model_checksum(const Job& job) {
  Checksum sum = fingerprint(job.model.checkpoint(), job.load.runner, job.load.engine);
  for (const Vocabulary::Piece& piece : job.model.tokenizer().vocabulary().pieces) sum.add(piece.text);
  return sum.value();
}

Identity identify(const Job& job, std::uint64_t model, const SourceOptions& source, const std::string& output_path,
                  std::optional<Stamp> earlier) {
  JobSettings settings(job, source);
  const Index shards = source.shard.count;
  if (!job.given.settings.date && earlier) {
    settings.set_date(earlier->date);
  } else if (!job.given.settings.date && settings.is_date_read() && shards > 1) {
    if (output_path == "-") throw UsageError("the chat template reads the date", "give all shards one --date");
    const Checksum all = checksum_of(source.path).add_numbers(model, settings.undated_sum().value(), shards);
    const fs::path note = fs::path(output_path).replace_filename(fmt::format(".tarn-date-{:016x}", all.value()));
    settings.set_date(date_among_shards(note, settings.date()));
  }
  api::RequestDefaults defaults = job.defaults();
  at_place("the job's date", [&] { find_setting("date")->read(defaults.settings, settings.date()); });

  Checksum sum = settings.sum();
  if (!job.is_raw && adds_bos_to_chats(job.model, defaults)) {
    if (earlier && earlier->settings == sum.value())
      log::warn("the earlier answers' prompts lacked the BOS that this model needs; --overwrite answers them again");
    sum.add(kBos);
  }
  const Stamp::Details details = settings.details();
  Stamp stamp = {settings.date(), model, sum.value(), details};
  if (earlier && !earlier->details) {
    if (const std::optional<TokenLimits> limits = settings.limits_behind(earlier->settings))
      earlier->details = {details.settings, *limits, details.digest};
  }
  // So that lines of version 1 still match the new ones.
  if (earlier && stamp.difference_from(*earlier).empty()) stamp.settings = earlier->settings;
  return {defaults, stamp, earlier};
}

}  // namespace tarn::batch

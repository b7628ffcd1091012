#include "app/cli/generate_flags.h"

#include <cmath>
#include <map>

#include "app/terminal/streams.h"
#include "core/log.h"
#include "core/text_file.h"

namespace tarn::cli {
namespace {

constexpr auto kTemplateSettings =
    std::to_array<std::string_view>({"think", "reasoning_effort", "chat_template_kwargs", "date"});

std::string flag_names(const Setting& setting) {
  const std::map<std::string_view, std::string> letters = {
      {"max_tokens", "-n,"}, {"seed", "-s,"}, {"json_schema", "-j,"}};
  return fmt::format("{}--{}", letters.contains(setting.name) ? letters.at(setting.name) : "", setting.alias);
}

OrderedJson json_from(const std::string& text, bool may_name_file) {
  try {
    return may_name_file && !trim(text).starts_with('{') ? read_user_json(text) : parse_user_json(text);
  } catch (const Error& error) {
    throw UsageError(error);
  }
}

std::string parse_system_prompt(const std::string& text) {
  require_text(text, "--system-prompt");
  return literal_text("the system prompt", "-sysf")(text);
}

// Without its last newlines, as in -sys "$(cat FILE)".
std::string read_system_prompt(const std::string& path) {
  if (path == "-") throw UsageError("standard input is kept for the prompt", "give a file, or <(COMMAND)");
  const std::string text = read_text_file(path);
  if (!trim(text).empty()) return text.substr(0, text.find_last_not_of('\n') + 1);
  log::warn("{} is empty, so it is read as -sys \"\"", path);
  return "";
}

}  // namespace

void GenerateFlags::define_template(const Flags& flags) {
  const Flags group = flags.under("Chat template");
  group.option("--system-prompt", "TEXT", system_prompt, Parser<std::string>(parse_system_prompt),
               "Instructions for the model");
  group.option("--system-prompt-file", "FILE", system_prompt, Parser<std::string>(read_system_prompt),
               "A file with those instructions");
  flags.exclude("--system-prompt", {"--system-prompt-file"});
  group.option("--chat-template-file", "FILE", template_file, any_text(), "A Jinja template in place of the model's");
  for (const std::string_view name : kTemplateSettings) define_setting(group, *find_setting(name), settings);
}

void GenerateFlags::define(const Flags& flags) {
  define_template(flags);
  const Flags group = flags.under("Generating (by default as the model's files say)");
  group.flag("--raw", raw, "Continue the text as it is, with no chat template");
  for (const Setting& setting : all_settings()) {
    if (!contains(kTemplateSettings, setting.name)) define_setting(group, setting, settings);
  }
  group.flag("--stats", stats, "Print speed and memory on standard error");
  flags.exclude("--raw", {"--system-prompt", "--system-prompt-file", "--chat-template-file", "--think",
                          "--reasoning-effort", "--reasoning-budget", "--chat-template-kwargs"});
  drafts.define(flags);
}

void GenerateFlags::define_rendering(const Flags& flags) {
  flags.under("Terminal").flag("--no-render", no_render, "Show the answer as it is written: no Markdown, no word wrap");
}

std::optional<TemplateOverride> GenerateFlags::read_template() const {
  if (!template_file) return {};
  return TemplateOverride{*template_file, read_text_file(*template_file)};
}

void define_setting(const Flags& flags, const Setting& setting, Settings& settings) {
  const std::string help(setting.help);
  const Parser<void> store = [&](const std::string& text) { parse_setting(setting, text, settings); };
  if (setting.kind.empty())
    return flags.flag(
        flag_names(setting), [store] { store("on"); }, help);
  const char* suggestions = setting.kind == "on|off" ? "on off" : setting.kind == "LEVEL" ? "none low medium high" : "";
  const bool is_list = std::holds_alternative<Setting::Field<std::vector<std::string>>>(setting.field);
  flags.action(flag_names(setting), std::string(setting.kind), store.suggesting(suggestions), help,
               is_list ? Repeat::kEachCounts : Repeat::kLastWins);
}

void parse_setting(const Setting& setting, const std::string& text, Settings& settings) {
  using Texts = std::vector<std::string>;
  OrderedJson value = text;
  if (const auto* list = std::get_if<Setting::Field<Texts>>(&setting.field)) {
    value = (settings.**list).value_or(Texts());
    value.push_back(text);
  } else if (std::holds_alternative<Setting::Field<JsonText>>(setting.field)) {
    value = json_from(text, /*may_name_file=*/true);
  } else if (std::holds_alternative<Setting::Field<JsonObject>>(setting.field)) {
    value = json_from(text, /*may_name_file=*/false);
  } else if (const auto whole = number_in<Index>(text)) {
    value = *whole;
  } else if (const auto real = number_in<double>(text); real && std::isfinite(*real)) {
    value = *real;
  }
  setting.read(settings, value);
}

}  // namespace tarn::cli

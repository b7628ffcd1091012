#include "models/service/settings.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <random>

#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "models/grammar/schema/json_schema.h"
#include "models/io/common/json_file.h"
#include "models/runtime/sampler.h"

namespace tarn {
namespace {

using Texts = std::vector<std::string>;

constexpr double kMany = 1 << 30;
constexpr double kAny = 0x1p63;

constexpr auto kSettings = std::to_array<Setting>({
    {"max_tokens", "n-predict", "N", &Settings::max_tokens, "The most new tokens; -1 is no limit", -2, kMany},
    {"seed", "seed", "N", &Settings::seed, "The same seed gives the same text; -1 is a random one", -kAny, kAny},
    {"temperature", "temp", "X", &Settings::temperature, "Temperature; 0 is greedy", 0, 1000},
    {"top_k", "top-k", "N", &Settings::top_k, "Keep the N likeliest tokens; 0 keeps all", -1, kMany},
    {"top_p", "top-p", "X", &Settings::top_p, "Keep the likeliest that add up to X", 0, 1},
    {"min_p", "min-p", "X", &Settings::min_p, "Keep those at least X times as likely as the best", 0, 1},
    {"repetition_penalty", "repeat-penalty", "X", &Settings::repetition_penalty,
     "Divide the logits of tokens in the prompt or the answer", 0.01, 1000},
    {"presence_penalty", "presence-penalty", "X", &Settings::presence_penalty,
     "Subtract from the logits of tokens in the answer", -1000, 1000},
    {"frequency_penalty", "frequency-penalty", "X", &Settings::frequency_penalty,
     "The same, for each time that they are there", -1000, 1000},
    {"stop", "stop", "TEXT", &Settings::stop, "End the answer before this text; repeatable"},
    {"ignore_eos", "ignore-eos", "", &Settings::ignore_eos, "Go on past the model's end tokens"},
    {"json_schema", "json-schema", "SCHEMA", &Settings::json_schema,
     "Answer in JSON that satisfies this schema, or the one in this file; {} allows any"},
    {"think", "think", "on|off", &Settings::think, "Whether a reasoning model thinks first"},
    {"reasoning_effort", "reasoning-effort", "LEVEL", &Settings::reasoning_effort,
     "Such as low or high, for a template that reads it; none turns thinking off"},
    {"reasoning_budget", "reasoning-budget", "N", &Settings::reasoning_budget,
     "Close the reasoning after N tokens, so that an answer follows; -1 is no limit", -1, kMany},
    {"chat_template_kwargs", "chat-template-kwargs", "JSON", &Settings::chat_template_kwargs,
     "An object of variables for the chat template"},
    {"date", "date", "YYYY-MM-DD", &Settings::date, "Today, as the chat template sees it"},
});

std::tm midnight_of(std::chrono::year_month_day date) {
  const std::time_t seconds = std::chrono::seconds(std::chrono::sys_days(date).time_since_epoch()).count();
  std::tm time{};
  gmtime_r(&seconds, &time);
  return time;
}

[[noreturn]] void refuse(const OrderedJson& value, std::string_view wanted) {
  const std::string shown =
      value.is_string() ? value.get<std::string>() : value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
  throw UsageError(fmt::format("'{:.80}' will not do", to_valid_utf8(shown)), fmt::format("give {}", wanted));
}

bool is_within(const OrderedJson& value, const Setting& setting) {
  return value.is_number() && value.get<double>() >= setting.lowest && value.get<double>() <= setting.highest;
}

void convert(const OrderedJson& value, const Setting& setting, double& out) {
  if (!is_within(value, setting)) refuse(value, fmt::format("a number from {} to {}", setting.lowest, setting.highest));
  out = value.get<double>();
}

void convert(const OrderedJson& value, const Setting& setting, Index& out) {
  const bool is_whole = value.is_number_integer() || (is_within(value, setting) && value != kAny &&
                                                      value.get<double>() == std::trunc(value.get<double>()));
  if (!is_whole || !is_within(value, setting)) {
    refuse(value, setting.highest == kAny
                      ? "a whole number of up to 63 bits"
                      : fmt::format("a whole number from {:.0f} to {:.0f}", setting.lowest, setting.highest));
  }
  out = value.get<Index>();
}

void convert(const OrderedJson& value, const Setting& /*setting*/, bool& out) {
  out = value == true || value == "on" || value == "true";
  if (!out && value != false && value != "off" && value != "false") refuse(value, "on or off");
}

void convert(const OrderedJson& value, const Setting& /*setting*/, std::string& out) {
  if (!value.is_string() || value.get<std::string>().empty()) refuse(value, "a word, such as none, low or high");
  out = to_valid_utf8(value.get<std::string>());
}

void convert(const OrderedJson& value, const Setting& /*setting*/, Texts& out) {
  // Iterating over a single value yields it.
  for (const OrderedJson& text : value) {
    if (value.is_object() || !text.is_string() || text.get<std::string>().empty())
      refuse(value, "text that is not empty");
    out.push_back(to_valid_utf8(text.get<std::string>()));
  }
}

void convert(const OrderedJson& value, const Setting& /*setting*/, std::tm& out) {
  const std::string text = value.is_string() ? value.get<std::string>() : "";
  const bool has_form = text.size() == 10 && text[4] == '-' && text[7] == '-';
  const auto part = [&](size_t at, size_t size) { return has_form ? number_in<int>(text.substr(at, size)) : 0; };
  const auto date = std::chrono::year(part(0, 4).value_or(0)) / part(5, 2).value_or(0) / part(8, 2).value_or(0);
  if (!date.ok() || date.year() < std::chrono::year(1000)) refuse(value, "a date such as 2025-01-31");
  out = midnight_of(date);
}

void convert(const OrderedJson& value, const Setting& /*setting*/, JsonText& out) {
  try {
    grammar::Grammar trial;
    grammar::json_schema(trial, value);
  } catch (const Error& error) {
    throw UsageError(error);
  }
  out.text = value.dump();
}

void convert(const OrderedJson& value, const Setting& /*setting*/, JsonObject& out) {
  if (!value.is_object()) refuse(value, R"(a JSON object, such as {"enable_thinking": false})");
  out.text = value.dump();
}

OrderedJson json_of(const auto& value) { return value; }
OrderedJson json_of(const JsonText& json) { return OrderedJson::parse(json.text); }
OrderedJson json_of(const JsonObject& json) { return OrderedJson::parse(json.text); }
OrderedJson json_of(const std::tm& date) {
  return fmt::format("{:04}-{:02}-{:02}", date.tm_year + 1900, date.tm_mon + 1, date.tm_mday);
}

}  // namespace

Settings Settings::built_in() {
  const Sampling sampling;
  const Penalties penalties;
  Settings settings;
  settings.temperature = sampling.temperature;
  settings.top_k = sampling.top_k;
  settings.top_p = sampling.top_p;
  settings.min_p = sampling.min_p;
  settings.repetition_penalty = penalties.repeat;
  settings.presence_penalty = penalties.presence;
  settings.frequency_penalty = penalties.frequency;
  return settings;
}

Settings Settings::overridden_by(const Settings& other) const {
  Settings result = other;
  for (const Setting& setting : kSettings) {
    std::visit([&](auto field) { result.*field = other.*field ? other.*field : this->*field; }, setting.field);
  }
  // Thinking and the effort can each be set in several ways, and the upper layer wins whichever it uses.
  const OrderedJson upper = other.for_template().kwargs;
  if (chat_template_kwargs) {
    OrderedJson variables = json_of(*chat_template_kwargs);
    if (other.think) variables.erase(kThinkingVariable);
    variables.update(upper);
    result.chat_template_kwargs = {variables.dump()};
  }
  const bool asks_to_think =
      other.think == true || member(upper, kThinkingVariable) == true || other.reasoning_budget > 0;
  if (upper.contains(kEffortVariable) || (asks_to_think && forbids_reasoning()))
    result.reasoning_effort = other.reasoning_effort;
  return result;
}

TemplateSettings Settings::for_template() const {
  return {think, reasoning_effort, chat_template_kwargs ? json_of(*chat_template_kwargs) : OrderedJson::object()};
}

OrderedJson Settings::to_json() const {
  OrderedJson object = OrderedJson::object();
  for (const Setting& setting : kSettings) {
    const auto add = [&](auto field) {
      if (this->*field) object[std::string(setting.name)] = json_of(*(this->*field));
    };
    std::visit(add, setting.field);
  }
  return object;
}

void Setting::read(Settings& settings, const OrderedJson& value) const {
  const auto store = [&]<class T>(Field<T> member) {
    T converted{};
    convert(value, *this, converted);
    settings.*member = converted;
  };
  std::visit(store, field);
}

void Setting::clear(Settings& settings) const {
  std::visit([&](auto member) { (settings.*member).reset(); }, field);
}

std::span<const Setting> all_settings() { return kSettings; }

const Setting* find_setting(std::string_view name) {
  const std::string dashed = replace_all(name, "_", "-");
  const auto found = std::ranges::find_if(
      kSettings, [&](const Setting& setting) { return setting.name == name || setting.alias == dashed; });
  return found == kSettings.end() ? nullptr : &*found;
}

Settings read_settings(const OrderedJson& object) {
  Settings settings;
  for (const auto& entry : object.items()) {
    const Setting* setting = find_setting(entry.key());
    if (setting == nullptr || entry.value().is_null()) continue;
    at_place(entry.key(), [&] { setting->read(settings, entry.value()); });
  }
  return settings;
}

void settle_seed(Settings& settings) {
  if (settings.seed.value_or(-1) == -1) settings.seed = std::random_device()();
}

std::tm today() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return midnight_of(std::chrono::year(local.tm_year + 1900) / (local.tm_mon + 1) / local.tm_mday);
}

}  // namespace tarn

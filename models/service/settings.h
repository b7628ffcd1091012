#pragma once

#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/basics.h"
#include "models/io/common/user_json.h"
#include "models/text/chat/template_settings.h"

namespace tarn {

struct JsonText {
  std::string text;
};

struct JsonObject {
  std::string text;
};

// Sampling parameters and the other options of generation. They come in layers, each of which overrides those before it
// where it has a value: tarn's own, the model's, a saved chat's, the flags, and a request's.
struct Settings {
  std::optional<Index> max_tokens;
  std::optional<Index> seed;
  std::optional<double> temperature;
  std::optional<Index> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::optional<std::vector<std::string>> stop;
  std::optional<bool> ignore_eos;
  std::optional<JsonText> json_schema;
  std::optional<bool> think;
  std::optional<std::string> reasoning_effort;
  std::optional<Index> reasoning_budget;
  std::optional<JsonObject> chat_template_kwargs;
  std::optional<std::tm> date;

  // With a value for each number but max_tokens and seed.
  static Settings built_in();

  // The template's variables are overridden one by one.
  Settings overridden_by(const Settings& other) const;

  TemplateSettings for_template() const;
  bool forbids_reasoning() const { return reasoning_effort == kNoEffort; }

  // Those that are set.
  OrderedJson to_json() const;
};

// One field of Settings, for flags, /set and JSON alike.
struct Setting {
  template <class T>
  using Field = std::optional<T> Settings::*;

  std::string_view name;   // in JSON
  std::string_view alias;  // llama.cpp's name for it, which the flag and /set use
  std::string_view kind;   // of its value, for help; empty if the flag takes none
  std::variant<Field<Index>, Field<double>, Field<bool>, Field<std::string>, Field<std::vector<std::string>>,
               Field<JsonText>, Field<JsonObject>, Field<std::tm>>
      field;
  std::string_view help;
  double lowest = 0;
  double highest = 0;

  // Throws a UsageError that says what would do.
  void read(Settings& settings, const OrderedJson& value) const;
  void clear(Settings& settings) const;
};

std::span<const Setting> all_settings();

// By its name or its alias. Null if there is none.
const Setting* find_setting(std::string_view name);

// Passes over the keys that are null or no setting's.
Settings read_settings(const OrderedJson& object);

// Draws one, if there is none or it is -1.
void settle_seed(Settings& settings);

// At midnight, so that a prompt stays the same all day.
std::tm today();

}  // namespace tarn

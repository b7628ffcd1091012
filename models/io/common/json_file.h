#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/basics.h"
#include "core/error.h"

// JSON from files that may hold anything.
namespace tarn {

using Json = nlohmann::json;

// The position of the first byte outside any string for which `stops` is true, or else the end. The text need not be
// valid JSON.
size_t find_outside_strings(std::string_view text, const auto& stops) {
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (!in_string && stops(c)) return at;
  }
  return text.size();
}

struct JsonExcess {
  size_t at;
  std::string what;  // as in "is nested too deeply"
};

// The first place where a text goes beyond the limits, found without taking any memory.
std::optional<JsonExcess> find_excess(std::string_view text, Index max_keys);

Json parse_json(std::string_view text);
Json read_json(const std::filesystem::path& path);

// An empty object if there is no such file.
Json read_optional_json(const std::filesystem::path& path);

// Null if `object` is none, or lacks the key.
template <class AnyJson>
const AnyJson& member(const AnyJson& object, std::string_view key) {
  static const AnyJson null;
  const auto found = object.find(std::string(key));
  return found == object.end() ? null : *found;
}

// Empty unless that member is a string.
template <class AnyJson>
std::string text_member(const AnyJson& object, std::string_view key) {
  const AnyJson& value = member(object, key);
  return value.is_string() ? value.template get<std::string>() : "";
}

template <class T>
T value_as(const Json& value, std::string_view name) {
  const auto check = [&](bool fits, std::string_view kind) {
    if (!fits)
      throw Error(fmt::format(R"("{:.80}" is missing or is not {})", name, kind),
                  "correct it, or download the model again");
  };
  if constexpr (std::is_same_v<T, bool>) {
    check(value.is_boolean(), "true or false");
  } else if constexpr (std::is_integral_v<T>) {
    check(value.is_number_integer(), "a whole number");
  } else if constexpr (std::is_floating_point_v<T>) {
    check(value.is_number(), "a number");
  } else {
    check(value.is_string(), "a string");
  }
  return value.get<T>();
}

// Without a fallback, the key must be there.
template <class T>
T field(const Json& object, std::string_view key, std::optional<T> fallback = {}) {
  const Json& value = member(object, key);
  return value.is_null() && fallback ? *fallback : value_as<T>(value, key);
}

}  // namespace tarn

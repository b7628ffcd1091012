#pragma once

#include <nlohmann/json.hpp>
#include <optional>

// An optional value as a member of a JSON object that may be missing.
namespace tarn::ab {

template <class T>
void write_optional(nlohmann::json& object, const char* key, const std::optional<T>& value) {
  if (value) object[key] = *value;
}

template <class T>
void read_optional(const nlohmann::json& object, const char* key, std::optional<T>& value) {
  if (object.contains(key)) value = object[key].get<T>();
}

}  // namespace tarn::ab

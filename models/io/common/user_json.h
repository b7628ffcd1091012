#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace tarn {

// JSON that users write or read. It keeps the order of its keys.
using OrderedJson = nlohmann::ordered_json;

// Throws with the position of the error.
OrderedJson parse_user_json(std::string_view text);

}  // namespace tarn

#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace tarn {

// JSON that users write or read. It keeps the order of its keys.
using OrderedJson = nlohmann::ordered_json;

// Throws with the position of the error.
OrderedJson parse_user_json(std::string_view text);

// With its newline, and with nothing else that a terminal or a reader of lines would act on.
std::string json_line(const OrderedJson& document);

}  // namespace tarn

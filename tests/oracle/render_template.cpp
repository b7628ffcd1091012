// Renders one template for each line of JSON on standard input, and answers each with a line of JSON.
#include <iostream>
#include <nlohmann/json.hpp>

#include "models/text/jinja/template.h"

namespace {

using Json = nlohmann::ordered_json;

Json answer(Json request) {
  // JSON cannot carry ill-formed UTF-8, so "bytes" stands in for a quoted variable of that name.
  if (request.contains("bytes")) {
    std::string bytes;
    for (const Json& byte : request["bytes"]) bytes += static_cast<char>(byte.get<int>());
    request["quoted"]["bytes"] = bytes;
  }
  const auto seconds = request.at("now").get<std::time_t>();
  std::tm now{};
  gmtime_r(&seconds, &now);
  try {
    const tarn::jinja::Template parsed(request.at("template").get<std::string>());
    const auto [text, is_quoted] = parsed.render({request.at("trusted"), request.at("quoted"), now});
    std::string lora_mask;
    for (const bool flag : is_quoted) lora_mask += flag ? '1' : '0';
    return {{"text", text}, {"marks", lora_mask}};
  } catch (const tarn::jinja::Raised& raised) {
    return {{"raised", raised.what()}};
  } catch (const tarn::Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

int main() try {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) std::cout << answer(Json::parse(line)) << '\n' << std::flush;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

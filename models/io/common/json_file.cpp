#include "models/io/common/json_file.h"

#include <array>

#include "models/io/common/limits.h"
#include "models/io/common/wrong_file.h"

namespace tarn {

std::optional<JsonExcess> find_excess(std::string_view text, Index most_keys) {
  if (std::ssize(text) > kMostHeaderBytes)
    return JsonExcess{kMostHeaderBytes, fmt::format("passes the limit of {} MiB", kMostHeaderBytes / kMiB)};
  std::array<Index, kDeepestJson + 1> keys = {};  // of the object that is open at each depth
  Index depth = 0;
  Index values = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    const bool opens = c == '[' || c == '{';
    if ((c == ']' || c == '}') && depth > 0) keys[depth--] = 0;
    if (opens && ++depth > kDeepestJson) return JsonExcess{at, "is nested too deeply"};
    if ((opens || c == ',') && ++values > kMostJsonValues)
      return JsonExcess{at, fmt::format("passes the limit of {} values", kMostJsonValues)};
    if (c == ':' && ++keys[depth] > most_keys)
      return JsonExcess{at, fmt::format("passes the limit of {} keys in an object", most_keys)};
  }
  return {};
}

Json parse_json(std::string_view text) {
  if (const std::optional<JsonExcess> excess = find_excess(text, kMostJsonValues))
    throw Error("the JSON {} at byte {}; download it again", excess->what, excess->at);
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) throw Error("the JSON is truncated at byte {}; download it again", text.size());
    throw Error("not valid JSON in UTF-8 at byte {}; correct it, or download it again", error.byte);
  } catch (const Json::out_of_range&) {
    throw Error("a number in the JSON is out of range; correct it, or download it again");
  }
}

Json read_json(const std::filesystem::path& path) {
  const MappedFile file(path);
  refuse_failed_download(file);
  return at_place(file.path(), [&] { return parse_json(file.text()); });
}

Json read_optional_json(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? read_json(path) : Json::object();
}

}  // namespace tarn

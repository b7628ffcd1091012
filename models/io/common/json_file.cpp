#include "models/io/common/json_file.h"

#include <array>

#include "models/io/common/limits.h"
#include "models/io/common/wrong_file.h"

namespace tarn {

std::optional<JsonExcess> find_excess(std::string_view text, Index max_keys) {
  if (std::ssize(text) > kMaxHeaderBytes)
    return JsonExcess{kMaxHeaderBytes, fmt::format("passes the limit of {} MiB", kMaxHeaderBytes / kMiB)};
  std::array<Index, kMaxJsonDepth + 1> keys = {};  // of the object that is open at each depth
  Index depth = 0;
  Index values = 0;
  std::string excess;
  const size_t at = find_outside_strings(text, [&](char c) {
    const bool opens = c == '[' || c == '{';
    if ((c == ']' || c == '}') && depth > 0) keys[depth--] = 0;
    if (opens && ++depth > kMaxJsonDepth) {
      excess = "is nested too deeply";
    } else if ((opens || c == ',') && ++values > kMaxJsonValues) {
      excess = fmt::format("passes the limit of {} values", kMaxJsonValues);
    } else if (c == ':' && ++keys[depth] > max_keys) {
      excess = fmt::format("passes the limit of {} keys in an object", max_keys);
    }
    return !excess.empty();
  });
  if (excess.empty()) return {};
  return JsonExcess{at, std::move(excess)};
}

Json parse_json(std::string_view text) {
  if (const std::optional<JsonExcess> excess = find_excess(text, kMaxJsonValues))
    throw Error(fmt::format("the JSON {} at byte {}", excess->what, excess->at), "download it again");
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size())
      throw Error(fmt::format("the JSON is truncated at byte {}", text.size()), "download it again");
    throw Error(fmt::format("not valid JSON in UTF-8 at byte {}", error.byte), "correct it, or download it again");
  } catch (const Json::out_of_range&) {
    throw Error("a number in the JSON is out of range", "correct it, or download it again");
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

#include "app/commands/batch/input/json_reader.h"

#include "core/hash/checksum.h"
#include "core/strings.h"

namespace tarn::batch {
namespace {

OrderedJson read_request(const std::string& text, bool is_text) {
  require_decoded(text);
  if (!is_text) return parse_user_json(text);
  return {{"prompt", text}};
}

// Anthropic's lines have "params" where OpenAI's have "body".
api::Dialect dialect_of(const OrderedJson& request) {
  const bool has_params = !member(request, "params").is_null() && !request.contains("body");
  return has_params ? api::Dialect::kAnthropic : api::Dialect::kOpenAi;
}

// Lets the owner of a line that is not valid JSON find its error. The key is not made from this id, which is a guess.
void salvage_id(std::string_view text, Entry& entry) {
  const OrderedJson members = salvage_members(text, {"custom_id", "params", "body"});
  const OrderedJson& id = member(members, "custom_id");
  if (id.is_string() || id.is_number_integer()) entry.custom_id = cell_text(id);
  entry.dialect = dialect_of(members);
}

}  // namespace

std::optional<Entry> JsonReader::next() {
  if (std::exchange(is_at_start_, false) && !is_text_) detect_array();
  is_element_ = is_in_array_;
  while (const std::optional<std::string> text = is_in_array_ ? next_element() : reader_.next()) {
    ++number_;
    if (!trim(*text).empty()) return parse(*text);
  }
  return {};
}

// Of objects. Any other is more likely one bad line among good ones.
void JsonReader::detect_array() {
  const auto skip_space = [&](size_t at) {
    while (contains(kWhiteSpace, reader_.peek(at).value_or('\0'))) ++at;
    return at;
  };
  const size_t bracket = skip_space(0);
  if (reader_.peek(bracket) != '[') return;
  const char first = reader_.peek(skip_space(bracket + 1)).value_or('\0');
  if (first != '{' && first != ']') return;
  // So is one that ends with its line, where more follows.
  size_t end = bracket;
  while (end < kMiB && reader_.peek(end).value_or('\n') != '\n') ++end;
  std::string line;
  for (size_t at = bracket; at < end; ++at) line += *reader_.peek(at);
  is_in_array_ = end >= kMiB || !nlohmann::json::accept(line) || !reader_.peek(skip_space(end));
  if (is_in_array_) reader_.take(bracket + 1);
}

// Finds its end without parsing it, so that a bad one costs only itself.
std::optional<std::string> JsonReader::next_element() {
  Index depth = 0;
  bool is_in_string = false;
  size_t size = 0;
  for (; reader_.peek(size); ++size) {
    const char c = *reader_.peek(size);
    if (is_in_string) {
      size += c == '\\' ? 1 : 0;
      is_in_string = c != '"' && c != '\n';
    } else if (depth == 0 && (c == ',' || c == ']')) {
      std::string element = reader_.take(size);
      is_in_array_ = reader_.take(1) == ",";
      return element;
    } else {
      is_in_string = c == '"';
      if (c == '{' || c == '[') ++depth;
      if ((c == '}' || c == ']') && depth > 0) --depth;
    }
  }
  is_in_array_ = false;
  is_unclosed_ = true;
  return "[" + reader_.take(size);
}

Entry JsonReader::parse(const std::string& text) {
  Entry entry = {
      fmt::format("{} {}", is_element_ ? "element" : "line", number_), fmt::format("line-{}", number_), nullptr, {}};
  try {
    entry.request = read_request(text, is_text_);
  } catch (const Error& error) {
    const bool looks_like_text = !is_text_ && !contains(std::string_view("{["), trim(text)[0]);
    entry.failure =
        error.with_code(is_text_ ? ErrorCode::kInvalidRequest : ErrorCode::kInvalidJson)
            .with_remedy(error.remedy() +
                         (looks_like_text ? ", or give -p for a table, or --text if each line is a prompt" : ""));
  }
  if (is_unclosed_) {
    entry.failure =
        Error("the array is truncated, or a bracket or quote here is not closed, so nothing from here on was read",
              "correct it", ErrorCode::kInvalidJson);
  }
  const OrderedJson& id = member(entry.request, "custom_id");
  if (id.is_string() || id.is_number_integer()) {
    entry.custom_id = cell_text(id);
  } else if (!id.is_null()) {
    entry.failure = Error("its custom_id is not a string", "make it one", ErrorCode::kInvalidRequest);
  }
  Checksum key = Checksum().add(entry.custom_id);
  if (!ids_.insert(key.value())) {
    entry.failure = Error(fmt::format("an earlier request has the custom_id '{:.80}'", entry.custom_id),
                          "give each its own", ErrorCode::kDuplicateId);
    key.add_numbers(number_);
  }
  entry.key = key.add(entry.request.is_null() ? std::string(trim(text)) : entry.request.dump()).value();
  entry.dialect = dialect_of(entry.request);
  if (entry.request.is_null() && !is_text_) salvage_id(text, entry);
  if (has_rows_) {
    entry.dialect = api::Dialect::kOpenAi;
    entry.row = std::exchange(entry.request, nullptr);
    keep_spelling_of_floats(text, entry.row);
  }
  return entry;
}

}  // namespace tarn::batch

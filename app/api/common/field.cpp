#include "app/api/common/field.h"

#include "core/strings.h"
#include "models/io/common/json_file.h"

namespace tarn::api {
namespace {

// In any API, these change no answer.
constexpr auto kHarmlessFields = std::to_array<std::string_view>(
    {"model", "user", "metadata", "store", "stream", "stream_options", "service_tier", "safety_identifier",
     "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "prediction", "parallel_tool_calls"});

bool asks_for_nothing(const OrderedJson& value, const UnsupportedField& field) {
  const std::string text = value.dump();
  return text == "false" || text == "[]" || text == R"("")" || contains(split(field.neutral, ' '), text);
}

}  // namespace

Field Field::operator[](std::string_view key) const {
  return Field(member(is_given() ? object() : json(), key),
               fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key));
}

std::vector<Field> Field::items() const {
  if (is_given() && !json().is_array()) refuse("a list");
  std::vector<Field> all;
  for (const OrderedJson& item : json()) all.emplace_back(item, fmt::format("{}[{}]", path_, all.size()));
  return all;
}

const std::string& Field::text() const {
  if (!json().is_string()) refuse("a string");
  return json().get_ref<const std::string&>();
}

const std::string& Field::one_of(std::initializer_list<std::string_view> words) const {
  if (!json().is_string() || !contains(words, text()))
    refuse(fmt::format("{}{}", words.size() > 1 ? "one of " : "", list_names(words, std::identity{})));
  return text();
}

const OrderedJson& Field::object() const {
  if (!json().is_object()) refuse("an object");
  return json();
}

std::vector<Token> Field::tokens() const {
  const auto is_token = [](const OrderedJson& id) { return id.is_number_unsigned() && id.get<size_t>() < 1 << 30; };
  if (!json().is_array() || !std::ranges::all_of(json(), is_token)) refuse("a list of token ids");
  return json().get<std::vector<Token>>();
}

std::string Field::text_or(std::string_view fallback) const { return is_given() ? text() : std::string(fallback); }

bool Field::flag_or(bool fallback) const {
  if (is_given() && !json().is_boolean()) refuse("true or false");
  return is_given() ? json().get<bool>() : fallback;
}

std::optional<Index> Field::count(Index lowest, Index highest) const {
  if (!is_given()) return {};
  const double number = json().is_number() ? json().get<double>() : std::nan("");
  if (number != std::trunc(number) || number < static_cast<double>(lowest) || number > static_cast<double>(highest))
    refuse(fmt::format("a whole number from {} to {}", lowest, highest));
  return static_cast<Index>(number);
}

void Field::refuse(std::string_view wanted) const {
  fail(is_given() ? fmt::format("{:.40} will not do", json().dump()) : "it is missing", fmt::format("give {}", wanted));
}

void Field::fail(std::string cause, std::string remedy, ErrorCode code) const {
  throw Error(At(path_), std::move(cause), std::move(remedy), code);
}

bool is_setting(std::string_view name) { return find_setting(name) != nullptr || contains(kBudgetFields, name); }

void check_fields(const Field& body, std::span<const std::string_view> known,
                  std::span<const UnsupportedField> unsupported, const CallContext& context) {
  for (const auto& entry : body.object().items()) {
    const std::string& name = entry.key();
    if (entry.value().is_null() || contains(known, name) || contains(kHarmlessFields, name) || is_setting(name))
      continue;
    const auto found = std::ranges::find(unsupported, name, &UnsupportedField::name);
    if (found == unsupported.end()) {
      context.on_unknown_field(name);
    } else if (!asks_for_nothing(entry.value(), *found)) {
      body[name].fail("this field is not supported", std::string(found->remedy), ErrorCode::kUnsupportedParameter);
    }
  }
}

}  // namespace tarn::api

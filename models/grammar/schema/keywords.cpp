#include "models/grammar/schema/keywords.h"

#include <array>

#include "core/strings.h"

namespace tarn::grammar::schema {
namespace {

struct Shape {
  std::string_view name;
  bool (*fits)(const Json&);
};

constexpr Shape kFree = {"", [](const Json&) { return true; }};
constexpr Shape kList = {"a list", [](const Json& value) { return value.is_array(); }};
constexpr Shape kMap = {"an object", [](const Json& value) { return value.is_object(); }};
constexpr Shape kText = {"a string", [](const Json& value) { return value.is_string(); }};
constexpr Shape kFlag = {"true or false", [](const Json& value) { return value.is_boolean(); }};
constexpr Shape kLimit = {"a number", [](const Json& value) { return value.is_number(); }};
constexpr Shape kLimitOrFlag = {"a number", [](const Json& value) { return value.is_number() || value.is_boolean(); }};
constexpr Shape kDivisor = {"a number above 0", [](const Json& value) { return value.is_number() && value > 0; }};
constexpr Shape kCount = {"a count", [](const Json& value) { return type_of(value) == kInteger && value >= 0; }};
constexpr Shape kNames = {"a list of names", [](const Json& value) {
                            return value.is_array() && std::ranges::all_of(value, &Json::is_string);
                          }};

struct Keyword {
  std::string_view name;
  Shape shape;
  Draft first = Draft::k3;
  Draft last = Draft::k2020;
};

constexpr auto kKeywords = std::to_array<Keyword>({
    {"type", kFree},
    {"enum", kList},
    {"const", kFree, Draft::k6},
    {"$ref", kText},
    {"$recursiveRef", kFree, Draft::k2019},
    {"$dynamicRef", kFree, Draft::k2020},
    {"allOf", kList, Draft::k4},
    {"anyOf", kList, Draft::k4},
    {"oneOf", kList, Draft::k4},
    {"not", kFree, Draft::k4},
    {"if", kFree, Draft::k7},
    {"then", kFree, Draft::k7},
    {"else", kFree, Draft::k7},
    {"properties", kMap},
    {"patternProperties", kMap},
    {"additionalProperties", kFree},
    {"unevaluatedProperties", kFree, Draft::k2019},
    {"propertyNames", kFree, Draft::k6},
    {"required", kNames, Draft::k4},
    {"minProperties", kCount, Draft::k4},
    {"maxProperties", kCount, Draft::k4},
    {"dependencies", kMap, Draft::k3, Draft::k7},
    {"dependentRequired", kMap, Draft::k2019},
    {"dependentSchemas", kMap, Draft::k2019},
    {"items", kFree},
    {"prefixItems", kList, Draft::k2020},
    {"additionalItems", kFree, Draft::k3, Draft::k2019},
    {"unevaluatedItems", kFree, Draft::k2019},
    {"minItems", kCount},
    {"maxItems", kCount},
    {"uniqueItems", kFlag},
    {"contains", kFree, Draft::k6},
    {"minContains", kCount, Draft::k2019},
    {"maxContains", kCount, Draft::k2019},
    {"minLength", kCount},
    {"maxLength", kCount},
    {"pattern", kText},
    {"format", kText},
    {"minimum", kLimit},
    {"maximum", kLimit},
    {"exclusiveMinimum", kLimitOrFlag},
    {"exclusiveMaximum", kLimitOrFlag},
    {"multipleOf", kDivisor, Draft::k4},
});

const Keyword* find_keyword(std::string_view name) {
  const auto* found = std::ranges::find(kKeywords, name, &Keyword::name);
  return found == kKeywords.end() ? nullptr : found;
}

std::string letters_of(std::string_view name) {
  std::string letters = ascii_lower(name);
  std::erase_if(letters, [](char c) { return contains(std::string_view("$_-: "), c); });
  return letters;
}

// An edit adds, removes or changes a letter, or swaps two neighbours.
bool is_within_edits(std::string_view a, std::string_view b, int edits) {
  const auto same = static_cast<size_t>(common_prefix(a, b));
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.empty() || b.empty()) return std::cmp_less_equal(a.size() + b.size(), edits);
  const auto skipping = [&](size_t in_a, size_t in_b) {
    return is_within_edits(a.substr(in_a), b.substr(in_b), edits - 1);
  };
  const bool is_swap = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return edits > 0 && (skipping(1, 0) || skipping(0, 1) || skipping(1, 1) || (is_swap && skipping(2, 2)));
}

}  // namespace

bool is_keyword(std::string_view name) { return find_keyword(name) != nullptr; }

bool is_in_draft(std::string_view keyword, Draft draft) {
  const Keyword* found = find_keyword(keyword);
  return found != nullptr && found->first <= draft && draft <= found->last;
}

void check_form(std::string_view keyword, const Json& value) {
  const Shape& shape = find_keyword(keyword)->shape;
  if (!shape.fits(value)) throw malformed(keyword, shape.name);
}

Error malformed(std::string_view keyword, std::string_view wanted) {
  return Error(fmt::format(R"(the schema's "{}" is not {})", keyword, wanted), "correct it");
}

std::optional<std::string_view> likely_keyword(std::string_view name) {
  // These mark an extension, or a keyword that is switched off.
  if (name.size() > 32 || name.starts_with("x-") || name.starts_with('_')) return {};
  const std::string letters = letters_of(name);
  for (size_t edits = 0; edits <= 2; ++edits) {
    for (const Keyword& keyword : kKeywords) {
      // A short word is an edit or two from many others.
      const size_t most_edits = keyword.name.size() >= 10 ? 2 : keyword.name.size() >= 5 ? 1 : 0;
      const std::string wanted = letters_of(keyword.name);
      const bool is_jumbled = edits == 1 && std::ranges::is_permutation(letters, wanted);
      if ((edits <= most_edits || is_jumbled) && letters[0] == wanted[0] && is_within_edits(letters, wanted, edits))
        return keyword.name;
    }
  }
  return {};
}

}  // namespace tarn::grammar::schema

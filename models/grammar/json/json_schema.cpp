#include "models/grammar/json/json_schema.h"

#include <map>

#include "core/strings.h"
#include "models/grammar/json/json_number.h"
#include "models/grammar/json/notation_rules.h"
#include "models/grammar/json/schema_logic.h"
#include "models/grammar/json/string_schema.h"

namespace tarn::grammar {
namespace {

constexpr size_t kMostInAnyOrder = 7;

Index count_of(const Schema& schema, const char* keyword, Index fallback) {
  if (!schema.contains(keyword)) return fallback;
  const Schema& value = schema[keyword];
  if (!value.is_number() || value < 0 || value != std::trunc(value.get<double>())) throw malformed(keyword, "a count");
  return static_cast<Index>(std::min(value.get<double>(), double{kUnbounded}));
}

StringSchema string_schema_of(const Schema& schema) {
  StringSchema strings = {.min_length = count_of(schema, "minLength", 0),
                          .max_length = count_of(schema, "maxLength", kUnbounded)};
  if (schema.contains("pattern")) strings.patterns.push_back(schema["pattern"].get<std::string>());
  if (schema.contains("format")) strings.formats.push_back(schema["format"].get<std::string>());
  return strings;
}

NumberRange range_of(const Schema& schema, bool is_integer) {
  NumberRange range = {{}, is_integer};
  for (const std::string keyword : {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}) {
    if (!schema.contains(keyword)) continue;
    const Schema& value = schema[keyword];
    if (!value.is_number()) throw malformed(keyword, "a number");
    range.bounds.push_back({value.get<double>(), keyword.ends_with("aximum"), keyword.starts_with("exclusive")});
    if (value.is_number_integer() && value.get<double>() < 0x1p63)
      range.bounds.back().value = value.get<std::int64_t>();
  }
  if (schema.contains("format")) range.limit_to_format(schema["format"].get<std::string>());
  if (!schema.contains("multipleOf")) return range;
  if (!schema["multipleOf"].is_number() || schema["multipleOf"] <= 0) throw malformed("multipleOf", "a number above 0");
  range.divisors.push_back(schema["multipleOf"].get<double>());
  return range;
}

class Compiler {
 public:
  Compiler(Grammar& grammar, const Schema& root, const SchemaOptions& options)
      : grammar_(grammar), root_(root), options_(options), notation_(grammar, options.notation) {}

  Rule compile() { return rule_of(root_, options_.notation ? Place::kOutermost : Place::kValue); }

 private:
  using Place = NotationRules::Place;

  // A schema is compiled once, wherever it occurs, which also ties up recursion.
  Rule rule_of(const Schema& schema, Place place = Place::kValue) {
    const Schema normal = loosening(schema, [&](const Schema& given) { return normal_of(given); });
    const std::pair key = {normal.dump(), place};
    effort_.spend(key.first.size());
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    if (++depth_ > kDeepestSchema) throw too_deep();
    const Rule rule = known_[key] = grammar_.impossible();
    const auto alternatives = [&](const Schema& given) { return alternatives_of(normalized(given), place); };
    for (const Rule alternative : loosening(normal, alternatives)) grammar_.add_alternative(rule, alternative);
    --depth_;
    return rule;
  }

  // If it may, tries ever looser schemas until `work` takes one.
  template <class Work>
  std::invoke_result_t<Work, const Schema&> loosening(const Schema& schema, const Work& work) const {
    for (size_t tries = 0;; ++tries) {
      try {
        return tries == 0 ? work(schema) : work(loosened(schema, kEverLooser[tries - 1]));
      } catch (const LimitError&) {
        throw;
      } catch (const Error&) {
        if (!options_.is_lenient || tries == kEverLooser.size()) throw;
      }
    }
  }

  Schema normal_of(const Schema& schema) const {
    return options_.is_lenient ? normalized(without_unknown_keywords(schema)) : normalized(schema);
  }

  std::vector<Rule> alternatives_of(Schema schema, Place place) {
    // However loose their schemas have become, these keep their types.
    if (place == Place::kOutermost) schema = intersect(schema, normalized({{"type", "object"}}));
    if (place == Place::kKey || place == Place::kBareKey) schema = intersect(schema, normalized({{"type", "string"}}));
    const auto take = [&](const char* keyword) {
      Schema value = schema[keyword];
      schema.erase(keyword);
      return value;
    };
    if (schema.contains("$ref")) {
      const Schema target = normal_of(resolve(root_, take("$ref")));
      return {rule_of(intersect(schema, target), place)};
    }
    if (schema.contains("allOf")) {
      for (const Schema& part : take("allOf")) {
        effort_.spend(schema.dump().size());
        schema = intersect(std::move(schema), normal_of(part));
      }
      return {rule_of(schema, place)};
    }
    std::vector<Rule> rules;
    if (const bool is_exclusive = schema.contains("oneOf"); is_exclusive || schema.contains("anyOf")) {
      const Schema branches = take(is_exclusive ? "oneOf" : "anyOf");
      if (is_exclusive) require_disjoint(branches, schema.value("required", Schema()));
      for (const Schema& branch : branches) rules.push_back(rule_of(intersect(schema, normal_of(branch)), place));
    } else if (const std::optional<Schema> values = values_of(schema)) {
      for (const Schema& value : *values) rules.push_back(notation_.literal(value, place));
    } else {
      for (const std::string& type : types_of(schema)) rules.push_back(of_type(type, schema, place));
    }
    return rules;
  }

  void require_disjoint(const Schema& branches, const Schema& required) {
    if (are_tagged(root_, branches, required, effort_)) return;
    for (const Schema& a : branches) {
      for (const Schema& b : branches) {
        if (&a != &b && !excludes(root_, a, b, required, effort_))
          throw Error(R"(the schema keyword "oneOf" is not supported where a value might satisfy two alternatives)",
                      "write anyOf");
      }
    }
  }

  Rule of_type(std::string_view type, const Schema& schema, Place place) {
    if (type == "object")
      return schema.contains("properties") || schema.contains("required") ? record(schema, place) : map(schema, place);
    if (type == "array") return array(schema);
    if (type == "string") return string(schema, place);
    if (type == "number" || type == "integer")
      return json_number(grammar_, range_of(schema, type == "integer"), effort_);
    return rule_of({{"type", type}}, place);
  }

  Rule string(const Schema& schema, Place place) {
    const StringSchema strings = string_schema_of(schema);
    Pattern pattern = strings_of(strings, effort_);
    if (options_.is_lenient && notation_.loses_strings(pattern, place))
      pattern = strings_of({.min_length = strings.min_length, .max_length = strings.max_length}, effort_);
    return notation_.string(pattern, place);
  }

  Rule array(const Schema& schema) {
    const Index least = count_of(schema, "minItems", 0);
    const Index most = count_of(schema, "maxItems", kUnbounded);
    const Schema items = schema.value("items", Schema(true));
    if (items.is_array()) throw Error(R"(the schema keyword "items" is not supported as a list)", "write prefixItems");
    const bool is_set = schema.value("uniqueItems", Schema(false)) != false && most > 1;
    if (is_set && !notation_.has_json_arrays()) return ordered_set(schema, items, least, most);
    std::vector<Rule> first;
    for (const Schema& item : schema.value("prefixItems", Schema())) first.push_back(rule_of(item));
    const Rule list = notation_.layout(Place::kValue).list(JsonLayout::kSquare, first, rule_of(items), least, most);
    return is_set ? grammar_.set(list) : list;
  }

  Rule ordered_set(const Schema& schema, const Schema& items, Index least, Index most) {
    Schema normal = normalized(items);
    if (normal.size() == 1 && normal.contains("$ref")) normal = normalized(resolve(root_, normal["$ref"]));
    const std::optional<Schema> values = normal.contains("enum") ? values_of(normal) : std::nullopt;
    if (!values || schema.contains("prefixItems"))
      throw not_enforced("uniqueItems", " in this model's tool calls, but for the values of an enum");
    std::vector<JsonLayout::Element> elements;
    for (const Schema& value : *values) elements.push_back({notation_.literal(value, Place::kValue), false});
    return notation_.layout(Place::kValue).selection(JsonLayout::kSquare, elements, least, most);
  }

  // An object whose names are known.
  Rule record(const Schema& schema, Place place) {
    for (const char* keyword : {"patternProperties", "propertyNames"}) {
      if (schema.contains(keyword)) throw not_enforced(keyword, " beside properties or required");
    }
    const Schema required = schema.value("required", Schema::array());
    Schema properties = schema.value("properties", Schema::object());
    for (const Schema& name : required)
      properties.emplace(name.get<std::string>(), schema.value("additionalProperties", Schema(true)));
    if (properties.empty()) return map(schema, place);
    std::vector<JsonLayout::Element> members;
    for (const auto& [name, value] : properties.items()) {
      const Rule key = notation_.literal(name, notation_.key_in(place));
      members.push_back(
          {notation_.member(key, rule_of(value, notation_.value_in(place)), place), contains(required, name)});
    }
    const Index least = count_of(schema, "minProperties", 0);
    const Index most = count_of(schema, "maxProperties", kUnbounded);
    if (options_.any_order && members.size() <= kMostInAnyOrder && least == 0 && most == kUnbounded)
      return notation_.layout(place).permutation(notation_.braces(place), members);
    return notation_.layout(place).selection(notation_.braces(place), members, least, most);
  }

  // One whose names the model chooses. It may repeat a name, so only the first is sure to count.
  Rule map(const Schema& schema, Place place) {
    const Index least = count_of(schema, "minProperties", 0);
    if (least > 1) throw not_enforced("minProperties", " above 1 without properties");
    Schema names = intersect(normalized(schema.value("propertyNames", Schema(true))), normalized({{"type", "string"}}));
    Schema values = schema.value("additionalProperties", Schema(true));
    if (const Schema patterns = schema.value("patternProperties", Schema::object()); !patterns.empty()) {
      if (patterns.size() > 1) throw not_enforced("patternProperties", " with several patterns");
      names = intersect(names, {{"pattern", patterns.begin().key()}});
      values = patterns.front();
    }
    const Rule name = rule_of(names, notation_.key_in(place));
    const Rule member = notation_.member(name, rule_of(values, notation_.value_in(place)), place);
    return notation_.layout(place).list(notation_.braces(place), {}, member, least,
                                        count_of(schema, "maxProperties", kUnbounded));
  }

  Grammar& grammar_;
  const Schema& root_;
  const SchemaOptions& options_;
  NotationRules notation_;
  std::map<std::pair<std::string, Place>, Rule> known_;
  Effort own_effort_;
  Effort& effort_ = options_.effort != nullptr ? *options_.effort : own_effort_;
  int depth_ = 0;
};

}  // namespace

Rule json_schema(Grammar& grammar, const Schema& schema, const SchemaOptions& options) {
  if (std::ssize(schema.dump()) > kMaxSchemaBytes) throw too_large();
  const auto first = static_cast<Rule>(grammar.size());
  const Rule rule = Compiler(grammar, schema, options).compile();
  grammar.mark_possible(first);
  if (!grammar[rule].is_possible)
    throw Error("no value satisfies the schema, with numbers of up to 63 bits and 15 decimals",
                "check its bounds and its recursion");
  return rule;
}

}  // namespace tarn::grammar

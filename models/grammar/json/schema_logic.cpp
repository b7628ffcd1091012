#include "models/grammar/json/schema_logic.h"

#include <cmath>
#include <set>

#include "core/strings.h"

namespace tarn::grammar {
namespace {

constexpr std::array<std::string_view, 7> kTypes = {"object",  "array",   "string", "number",
                                                    "integer", "boolean", "null"};

// These forbid no value.
constexpr auto kAnnotations = std::to_array<std::string_view>(
    {"$schema", "$id", "$comment", "$defs", "definitions", "title", "description", "default", "example", "examples",
     "deprecated", "readOnly", "writeOnly", "discriminator", "nullable", "contentEncoding", "contentMediaType",
     "contentSchema"});

struct Keyword {
  std::string_view name;
  std::string_view type;  // that it applies to; empty for any
};

constexpr auto kKeywords = std::to_array<Keyword>({
    {"type", ""},
    {"enum", ""},
    {"$ref", ""},
    {"anyOf", ""},
    {"oneOf", ""},
    {"allOf", ""},
    {"properties", "object"},
    {"required", "object"},
    {"additionalProperties", "object"},
    {"patternProperties", "object"},
    {"propertyNames", "object"},
    {"minProperties", "object"},
    {"maxProperties", "object"},
    {"items", "array"},
    {"prefixItems", "array"},
    {"minItems", "array"},
    {"maxItems", "array"},
    {"uniqueItems", "array"},
    {"minLength", "string"},
    {"maxLength", "string"},
    {"pattern", "string"},
    {"format", "string"},
    {"minimum", "number"},
    {"maximum", "number"},
    {"exclusiveMinimum", "number"},
    {"exclusiveMaximum", "number"},
    {"multipleOf", "number"},
});

// The meaning of each of these depends on the others in the same schema.
constexpr std::array<std::array<const char*, 3>, 2> kInterlocked = {
    {{"properties", "patternProperties", "additionalProperties"}, {"prefixItems", "items", "items"}}};

// Unlike OrderedJson's own comparison, it does not mind the order of keys.
using ValueSet = std::set<nlohmann::json>;

ValueSet set_of(const Schema& values) {
  ValueSet set;
  for (const Schema& value : values) set.emplace(value);
  return set;
}

bool allows_type(const Schema& types, std::string_view type) {
  return contains(types, type) || (type == "integer" && contains(types, "number"));
}

std::string_view type_of(const Schema& value) {
  return value.is_number() && value == std::trunc(value.get<double>()) ? "integer" : value.type_name();
}

Schema common_types(const Schema& a, const Schema& b) {
  Schema common = Schema::array();
  for (const std::string_view type : kTypes) {
    if (allows_type(a, type) && allows_type(b, type)) common.push_back(type);
  }
  return common;
}

void check_form(const Schema& normal) {
  for (const char* keyword : {"enum", "anyOf", "oneOf", "allOf", "required", "prefixItems"}) {
    if (normal.contains(keyword) && !normal[keyword].is_array()) throw malformed(keyword, "a list");
  }
  for (const char* keyword : {"properties", "patternProperties"}) {
    if (normal.contains(keyword) && !normal[keyword].is_object()) throw malformed(keyword, "an object");
  }
  for (const char* keyword : {"$ref", "pattern", "format"}) {
    if (normal.contains(keyword) && !normal[keyword].is_string()) throw malformed(keyword, "a string");
  }
  if (!std::ranges::all_of(normal.value("required", Schema()), &Schema::is_string))
    throw malformed("required", "a list of names");
  for (const Schema& type : normal.value("type", Schema())) {
    if (!type.is_string() || !contains(kTypes, type.get<std::string>()))
      throw malformed("type", "among " + list_names(kTypes, std::identity{}));
  }
}

Schema followed(const Schema& root, const Schema& schema) {
  const Schema normal = normalized(schema);
  return normal.contains("$ref") ? normalized(resolve(root, normal["$ref"])) : normal;
}

}  // namespace

Error not_enforced(std::string_view keyword, std::string_view when) {
  return Error(fmt::format(R"(the schema keyword "{:.80}" is not supported{})", keyword, when), "remove it");
}

Error malformed(std::string_view keyword, std::string_view wanted) {
  return Error(fmt::format(R"(the schema's "{}" is not {})", keyword, wanted), "correct it");
}

Schema normalized(const Schema& schema) {
  if (schema.is_boolean()) return schema == true ? Schema::object() : Schema{{"enum", Schema::array()}};
  if (!schema.is_object())
    throw Error(fmt::format("a schema must be an object, and {:.80} is none", schema.dump()), "correct it");
  Schema normal = Schema::object();
  for (const auto& [name, value] : schema.items()) {
    if (contains(kAnnotations, name) || name.starts_with("x-") || name == "const") continue;
    if (std::ranges::find(kKeywords, name, &Keyword::name) == kKeywords.end()) throw not_enforced(name);
    normal[name] = name == "type" && !value.is_array() ? Schema::array({value}) : value;
  }
  check_form(normal);
  // Pydantic's tag may have a default, but it tells the alternatives apart only if it is written.
  const Schema tag = schema.contains("discriminator") ? schema["discriminator"] : Schema();
  if (tag.contains("propertyName") && tag["propertyName"].is_string())
    normal = intersect(normal, {{"required", Schema::array({tag["propertyName"]})}});
  return schema.contains("const") ? intersect(normal, {{"enum", Schema::array({schema["const"]})}}) : normal;
}

Schema without_unknown_keywords(const Schema& schema) {
  if (!schema.is_object()) return schema;
  Schema known = Schema::object();
  for (const auto& [name, value] : schema.items()) {
    const bool is_enforced = std::ranges::find(kKeywords, name, &Keyword::name) != kKeywords.end();
    if (is_enforced || name == "const" || name == "discriminator") known[name] = value;
  }
  return known;
}

Schema loosened(Schema schema, Kept what) {
  if (what == Kept::kNothing || !schema.is_object()) return true;
  if (what == Kept::kType) return schema.contains("type") ? Schema{{"type", schema["type"]}} : Schema(true);
  if (schema.contains("patternProperties")) schema.erase("additionalProperties");
  for (const char* keyword : {"format", "multipleOf", "uniqueItems", "patternProperties", "propertyNames"})
    schema.erase(keyword);
  if (schema.contains("oneOf")) schema.emplace("anyOf", Schema(schema["oneOf"]));
  schema.erase("oneOf");
  if (what == Kept::kCommonKeywords) return schema;
  const auto only = [&](std::initializer_list<const char*> keywords) {
    Schema kept = Schema::object();
    for (const char* keyword : keywords) {
      if (schema.contains(keyword)) kept[keyword] = schema[keyword];
    }
    return kept;
  };
  if (schema.contains("enum") || schema.contains("const")) return only({"type", "enum", "const"});
  return only({"type", "properties", "required", "items", schema.contains("properties") ? "type" : "$ref"});
}

const Schema& resolve(const Schema& root, const Schema& reference) {
  const auto text = reference.get<std::string>();
  try {
    if (text.starts_with('#')) return root.at(Schema::json_pointer(text.substr(1)));
  } catch (const Schema::exception&) {  // NOLINT(bugprone-empty-catch): reported below
  }
  throw Error(fmt::format(R"(the $ref "{:.200}" leads to no part of this schema)", text),
              "put what it names under $defs");
}

Schema intersect(Schema a, const Schema& b) {
  for (const auto& group : kInterlocked) {
    const auto in = [&](const Schema& schema) {
      return std::ranges::find_if(group, [&](const char* keyword) { return schema.contains(keyword); });
    };
    if (in(a) != group.end() && in(b) != group.end()) throw not_enforced(*in(b), " on both sides of a combination");
  }
  for (const auto& [name, value] : b.items()) {
    Schema& own = a.emplace(name, Schema(value)).first.value();
    if (own == value) continue;
    if (name == "type") {
      own = common_types(own, value);
    } else if (name == "required") {
      own.insert(own.end(), value.begin(), value.end());
    } else if (name == "enum") {
      std::erase_if(own.get_ref<Schema::array_t&>(),
                    [all = set_of(value)](const Schema& one) { return !all.contains(one); });
    } else {
      throw not_enforced(name, " on both sides of a combination");
    }
  }
  return a;
}

bool are_tagged(const Schema& root, const Schema& branches, const Schema& required, Effort& effort) {
  const auto have_own_values = [&](const auto& tag_of) {
    ValueSet seen;
    return std::ranges::all_of(branches, [&](const Schema& branch) {
      const Schema normal = followed(root, branch);
      const Schema& tag = tag_of(normal);
      effort.spend(normal.dump().size() + tag.dump().size());
      const auto is_new = [&](const nlohmann::json& value) { return seen.insert(value).second; };
      return tag.contains("enum") && std::ranges::all_of(set_of(tag["enum"]), is_new);
    });
  };
  const auto is_tag = [&](const Schema& name) {
    return have_own_values([&](const Schema& normal) {
      const Schema properties = normal.value("properties", Schema::object());
      const bool is_required = contains(required, name) || contains(normal.value("required", Schema()), name);
      const bool is_sure = is_required && normal.value("type", Schema()) == Schema::array({"object"});
      return is_sure ? followed(root, properties.value(name.get<std::string>(), Schema(true))) : Schema();
    });
  };
  return have_own_values(std::identity{}) || std::ranges::any_of(required, is_tag) ||
         std::ranges::any_of(followed(root, branches.front()).value("required", Schema()), is_tag);
}

bool excludes(const Schema& root, const Schema& a, const Schema& b, Schema required, Effort& effort, int depth) {
  const Schema left = followed(root, a);
  const Schema right = followed(root, b);
  for (const Schema& name : left.value("required", Schema())) required.push_back(name);
  effort.spend(left.dump().size() + right.dump().size() + required.dump().size());
  if (depth > 4) return false;
  for (const char* keyword : {"oneOf", "anyOf"}) {
    const auto from_left = [&](const Schema& branch) { return excludes(root, branch, b, required, effort, depth + 1); };
    const auto from_right = [&](const Schema& branch) {
      return excludes(root, a, branch, required, effort, depth + 1);
    };
    if (left.contains(keyword)) return std::ranges::all_of(left[keyword], from_left);
    if (right.contains(keyword)) return std::ranges::all_of(right[keyword], from_right);
  }
  if (left.contains("enum") && right.contains("enum"))
    return std::ranges::none_of(left["enum"],
                                [all = set_of(right["enum"])](const Schema& value) { return all.contains(value); });
  if (!left.contains("type") || !right.contains("type")) return false;
  const Schema types = common_types(left["type"], right["type"]);
  if (types != Schema::array({"object"})) return types.empty();
  const Schema ours = left.value("properties", Schema());
  const Schema theirs = right.value("properties", Schema());
  return std::ranges::any_of(required, [&](const Schema& name) {
    const auto key = name.get<std::string>();
    return ours.contains(key) && theirs.contains(key) &&
           excludes(root, ours[key], theirs[key], nullptr, effort, depth + 1);
  });
}

std::vector<std::string> types_of(const Schema& normal) {
  if (normal.contains("type")) return normal["type"];
  std::vector<std::string> types;
  for (const Keyword& keyword : kKeywords) {
    if (!keyword.type.empty() && normal.contains(keyword.name) && !contains(types, keyword.type))
      types.emplace_back(keyword.type);
  }
  if (types.empty()) return {"object", "array", "string", "number", "boolean", "null"};
  return types;
}

std::optional<Schema> values_of(const Schema& normal) {
  const Schema types = normal.value("type", Schema(kTypes));
  const auto is_finite = [](const Schema& type) { return type == "boolean" || type == "null"; };
  if (!normal.contains("enum") && !std::ranges::all_of(types, is_finite)) return {};
  for (const auto& entry : normal.items()) {
    if (normal.contains("enum") && entry.key() != "enum" && entry.key() != "type")
      throw not_enforced(entry.key(), " beside enum or const");
  }
  Schema values = Schema::array();
  ValueSet seen;
  for (const Schema& value : normal.value("enum", Schema::array({true, false, nullptr}))) {
    if (allows_type(types, type_of(value)) && seen.emplace(value).second) values.push_back(value);
  }
  return values;
}

}  // namespace tarn::grammar

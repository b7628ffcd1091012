#include "models/grammar/schema/reader.h"

#include <array>
#include <cmath>

#include "core/strings.h"
#include "models/grammar/schema/document.h"
#include "models/grammar/schema/keywords.h"
#include "models/grammar/schema/tags.h"

namespace tarn::grammar::schema {
namespace {

constexpr size_t kMaxFormatNameBytes = 64;

Types types_named(const Json& names) {
  using Entry = std::pair<std::string_view, Types>;
  constexpr auto kTypeNames = std::to_array<Entry>({{"object", kObject},
                                                    {"array", kArray},
                                                    {"string", kString},
                                                    {"number", kNumber},
                                                    {"integer", kInteger},
                                                    {"boolean", kBoolean},
                                                    {"null", kNull}});
  Types types = 0;
  for (const Json& name : names.is_array() ? names : Json::array({names})) {
    const auto* found = std::ranges::find(kTypeNames, name.is_string() ? name.get<std::string>() : "", &Entry::first);
    if (found == kTypeNames.end()) throw malformed("type", "among " + list_names(kTypeNames, &Entry::first));
    types |= found->second;
  }
  return types;
}

// Where only integers are allowed, 1.0 is written as 1, which is an integer in every draft.
Enum enum_of(Json values, Types types) {
  for (Json& value : values) {
    if ((types & kFraction) == 0 && value.is_number_float()) value = Json::parse(Enum::key_of(value));
  }
  return Enum(values);
}

// One schema's well-formed keywords, and the constraints that they have given so far.
struct Subschema {
  const Json& json;
  Draft draft;
  std::map<std::string_view, const Json*> keywords = {};
  Constraints parts = {};

  const Json* operator[](std::string_view keyword) const {
    const auto found = keywords.find(keyword);
    return found == keywords.end() ? nullptr : found->second;
  }

  Index count(std::string_view keyword, Index fallback) const {
    const Json* value = (*this)[keyword];
    return value == nullptr ? fallback : static_cast<Index>(std::min(value->get<double>(), double{kUnbounded}));
  }
};

class SchemaReader {
 public:
  SchemaReader(const Json& root, ConstraintPool& pool, CompileBudget& budget, bool is_lenient)
      : root_(root), document_(root, budget), pool_(pool), budget_(budget), is_lenient_(is_lenient) {}

  // The targets of references wait for their turn, so that only the nesting of the JSON deepens the stack.
  Reading read_all() {
    const Constraint* root = reference_to(root_);
    while (!unread_.empty()) {
      const auto [json, reference] = unread_.back();
      unread_.pop_back();
      *reference.target = read(*json);
    }
    for (const Tagged& one : tagged_) *one.constraint.target = pool_.anything();
    for (const Tagged& one : tagged_) {
      if (leaves_open(one.branch, one.tag, budget_))
        *one.constraint.target = pool_.add(Disputed{pool_.property(one.tag, one.names)});
    }
    return {root, std::move(warnings_)};
  }

 private:
  // An alternative under a discriminator. Whether it needs `names` for its tag shows once it has been read.
  struct Tagged {
    const Constraint* branch;
    std::string tag;
    const Constraint* names;
    Reference constraint;
  };

  const Constraint* read(const Json& json) {
    if (json.is_boolean()) return json == true ? pool_.anything() : pool_.nothing();
    if (!json.is_object()) {
      if (is_lenient_) return pool_.anything();
      throw Error(fmt::format("a schema must be an object, and {:.80} is none", json.dump()), "correct it");
    }
    if (const auto found = known_.find(&json); found != known_.end()) return found->second;
    Subschema schema = keywords_of(json);
    if (schema["$ref"] && schema.draft <= Draft::k7) return known_[&json] = read_reference(schema);
    read_values(schema);
    read_number(schema);
    read_string(schema);
    read_array(schema);
    read_object(schema);
    read_combinations(schema);  // after the others, which rule out alternatives early
    read_unevaluated(schema);
    return known_[&json] = pool_.all_of(schema.parts);
  }

  const Constraint* read_if_given(const Json* json) { return json == nullptr ? nullptr : read(*json); }

  Constraints read_each(const Json& list) {
    Constraints parts;
    for (const Json& json : list) parts.push_back(read(json));
    return parts;
  }

  Subschema keywords_of(const Json& json) {
    Subschema schema = {json, document_.draft_of(json)};
    for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
      budget_.spend(name.size());
      if (is_keyword(name)) {
        if (is_well_formed(name, value)) schema.keywords[name] = &value;
      } else if (schema.draft == Draft::k3 && (name == "extends" || name == "disallow" || name == "divisibleBy")) {
        schema.parts.push_back(pool_.unsupported(name));
      } else if (const auto meant = other_names_.insert(name).second ? likely_keyword(name) : std::nullopt) {
        warnings_.push_back(fmt::format(R"(the schema's {} is not a keyword, and has no effect; did you mean "{}"?)",
                                        quote(name), *meant));
      }
    }
    return schema;
  }

  bool is_well_formed(std::string_view keyword, const Json& value) const {
    try {
      check_form(keyword, value);
      if (keyword == "type") types_named(value);
      return true;
    } catch (const Error&) {
      if (!is_lenient_) throw;
      return false;
    }
  }

  const Constraint* disputed_if(bool is_disputed, const Constraint* part) {
    return is_disputed ? pool_.add(Disputed{part}) : part;
  }

  void add(Subschema& schema, std::string_view keyword, const Constraint* part) {
    schema.parts.push_back(disputed_if(!is_in_draft(keyword, schema.draft), part));
  }

  void add(Subschema& schema, std::string_view keyword, Constraint::Form form) {
    add(schema, keyword, pool_.add(std::move(form)));
  }

  void read_count(Subschema& schema, Types type, std::string_view least, std::string_view most) {
    if (schema[least] || schema[most])
      add(schema, least, Count{type, schema.count(least, 0), schema.count(most, kUnbounded)});
  }

  void read_values(Subschema& schema) {
    const Types types = schema["type"] ? types_named(*schema["type"]) : kAnyType;
    if (schema["type"]) add(schema, "type", OfType{types});
    if (const Json* value = schema["const"]) add(schema, "const", enum_of(Json::array({*value}), types));
    if (const Json* values = schema["enum"])
      add(schema, "enum", values->empty() ? pool_.nothing() : pool_.add(enum_of(*values, types)));
  }

  void read_number(Subschema& schema) {
    const auto bound = [&](const Json& value, bool is_upper, bool is_exclusive) {
      return pool_.add(Bound{number_of(value), is_upper, is_exclusive});
    };
    for (const bool is_upper : {false, true}) {
      const Json* inclusive = schema[is_upper ? "maximum" : "minimum"];
      const Json* exclusive = schema[is_upper ? "exclusiveMaximum" : "exclusiveMinimum"];
      const bool has_flags = schema.draft <= Draft::k4;  // as OpenAPI 3.0 has too, without naming a draft
      if (inclusive != nullptr) schema.parts.push_back(bound(*inclusive, is_upper, false));
      if (inclusive != nullptr && exclusive != nullptr && *exclusive == true)
        schema.parts.push_back(disputed_if(!has_flags, bound(*inclusive, is_upper, true)));
      if (exclusive != nullptr && exclusive->is_number())
        schema.parts.push_back(disputed_if(has_flags, bound(*exclusive, is_upper, true)));
    }
    if (const Json* given = schema["multipleOf"]) {
      const auto divisor = given->get<double>();
      add(schema, "multipleOf", MultipleOf{divisor});
      // Otherwise a model that copies a price would be steered to another in silence.
      if (const bool is_exact_in_binary = std::fmod(divisor, 0x1p-20) == 0; !is_exact_in_binary) {
        warnings_.push_back(fmt::format(
            "answers will not have those multiples of {} that validators reject in floating point, as they do 19.99 "
            "for 0.01; drop multipleOf if every one must be possible",
            divisor));
      }
    }
  }

  void read_string(Subschema& schema) {
    read_count(schema, kString, "minLength", "maxLength");
    if (const Json* pattern = schema["pattern"]) add(schema, "pattern", Matches{pattern->get<std::string>()});
    if (const Json* format = schema["format"]) {
      const std::string name = format->get<std::string>().substr(0, kMaxFormatNameBytes);
      const Draft first = name == "uuid" ? Draft::k2019 : name == "date" || name == "time" ? Draft::k7 : Draft::k3;
      const bool is_old_time = name == "time" && schema.draft < first;  // only draft 3 defines it, without a zone
      schema.parts.push_back(disputed_if(schema.draft < first, pool_.add(Format{is_old_time ? "draft3-time" : name})));
    }
  }

  void read_array(Subschema& schema) {
    read_count(schema, kArray, "minItems", "maxItems");
    const Json* items = schema["items"];
    const Json* prefix = schema["prefixItems"];
    const bool has_prefix_items = is_in_draft("prefixItems", schema.draft);
    if (items != nullptr && items->is_array()) {
      add(schema, "additionalItems", Items{read_each(*items), read_if_given(schema["additionalItems"])});
    } else if (items != nullptr) {
      add(schema, "items",
          Items{prefix != nullptr && has_prefix_items ? read_each(*prefix) : Constraints(), read(*items)});
    }
    if (prefix != nullptr) add(schema, "prefixItems", Items{read_each(*prefix)});
    if (const Json* unique = schema["uniqueItems"]; unique != nullptr && *unique == true)
      add(schema, "uniqueItems", Unique{});
    if (const Json* wanted = schema["contains"]) {
      if (!is_in_draft("minContains", schema.draft)) add(schema, "contains", Contains{read(*wanted), 1, kUnbounded});
      const Contains counted = {read(*wanted), schema.count("minContains", 1), schema.count("maxContains", kUnbounded)};
      if (schema.draft >= Draft::k2019 || schema["minContains"] || schema["maxContains"])
        add(schema, "minContains", counted);
    }
  }

  void read_object(Subschema& schema) {
    read_count(schema, kObject, "minProperties", "maxProperties");
    Members members = {.rest = read_if_given(schema["additionalProperties"])};
    for (const auto& [name, value] : entries(schema["properties"])) {
      members.order.push_back(name);
      members.named[name] = read(value);
    }
    for (const auto& [pattern, value] : entries(schema["patternProperties"])) members.patterns[pattern] = read(value);
    if (schema["properties"] || schema["patternProperties"] || members.rest != nullptr)
      add(schema, "properties", std::move(members));
    if (const Json* names = schema["required"]) add(schema, "required", required(*names));
    if (const Json* names = schema["propertyNames"]) add(schema, "propertyNames", Names{read(*names)});
    // The tag may have a default, but it tells the alternatives apart only if it is written.
    if (const Json& tag = discriminator_field(schema.json, "propertyName"); tag.is_string())
      add(schema, "discriminator", pool_.required(tag.get<std::string>()));
  }

  const Constraint* required(const Json& names) {
    Required all;
    for (const Json& name : names) {
      if (all.names.insert(name.get<std::string>()).second) all.order.push_back(name.get<std::string>());
    }
    return pool_.add(std::move(all));
  }

  static const Json::object_t& entries(const Json* object) {
    static const Json::object_t none;
    return object == nullptr ? none : object->get_ref<const Json::object_t&>();
  }

  void read_combinations(Subschema& schema) {
    for (const char* keyword : {"$recursiveRef", "$dynamicRef"}) {
      if (schema[keyword]) schema.parts.push_back(pool_.unsupported(keyword));
    }
    if (schema["$ref"]) schema.parts.push_back(read_reference(schema));
    if (const Json* parts = schema["allOf"]) add(schema, "allOf", pool_.all_of(read_each(*parts)));
    if (const Json* parts = schema["oneOf"]) add(schema, "oneOf", read_one_of(schema, *parts));
    if (const Json* parts = schema["anyOf"]) add(schema, "anyOf", pool_.any_of(read_each(*parts)));
    if (const Json* part = schema["not"]) add(schema, "not", pool_.negated(read(*part)));
    if (const Json* condition = schema["if"]; condition != nullptr && (schema["then"] || schema["else"])) {
      const auto branch = [&](const Constraint* when, const Json* then) {
        return then == nullptr ? when : pool_.all_of({when, read(*then)});
      };
      const Constraint* when = read(*condition);
      add(schema, "if", pool_.any_of({branch(pool_.negated(when), schema["else"]), branch(when, schema["then"])}));
    }
    for (const char* keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
      for (const auto& [name, value] : entries(schema[keyword])) add(schema, keyword, dependency(keyword, name, value));
    }
  }

  OneOf read_one_of(const Subschema& schema, const Json& branches) {
    OneOf choice = {read_each(branches)};
    const Json& tag = discriminator_field(schema.json, "propertyName");
    for (size_t i = 0; i < branches.size() && tag.is_string(); ++i) {
      if (!branches[i].contains("$ref") || !branches[i]["$ref"].is_string()) continue;
      const Json& mapping = discriminator_field(schema.json, "mapping");
      budget_.spend(16 * mapping.size());
      const Enum names(names_in_mapping(mapping, branches[i]["$ref"].get<std::string>()));
      const Tagged& tagged = tagged_.emplace_back(
          Tagged{choice.parts[i], tag.get<std::string>(), pool_.add(names), pool_.new_reference()});
      choice.parts[i] = pool_.all_of({choice.parts[i], pool_.add(tagged.constraint)});
    }
    return choice;
  }

  const Constraint* dependency(std::string_view keyword, const std::string& name, const Json& value) {
    const bool lists_names = value.is_array() && std::ranges::all_of(value, &Json::is_string);
    if (!lists_names && keyword == "dependentRequired" && !is_lenient_) throw malformed(keyword, "lists of names");
    if (lists_names) return pool_.any_of({pool_.absent(name), required(value)});
    const Constraint* present = pool_.all_of({pool_.add(OfType{kObject}), pool_.required(name), read(value)});
    return pool_.any_of({pool_.absent(name), present});
  }

  void read_unevaluated(Subschema& schema) {
    const Constraint* scope = pool_.all_of(schema.parts);
    if (const Json* rest = schema["unevaluatedProperties"])
      add(schema, "unevaluatedProperties", Unevaluated{kObject, scope, read(*rest)});
    if (const Json* rest = schema["unevaluatedItems"])
      add(schema, "unevaluatedItems", Unevaluated{kArray, scope, read(*rest)});
  }

  const Constraint* read_reference(const Subschema& schema) {
    const auto& text = schema["$ref"]->get_ref<const std::string&>();
    if (const Json* target = document_.resolve(schema.json, text)) return reference_to(*target);
    return pool_.add(Unsupported{fmt::format("the $ref {} leads to no part of this schema", quote(text)),
                                 "put what it names under $defs"});
  }

  const Constraint* reference_to(const Json& target) {
    const Constraint*& known = references_[&target];
    if (known != nullptr) return known;
    unread_.emplace_back(&target, pool_.new_reference());
    return known = pool_.add(unread_.back().second);
  }

  const Json& root_;
  Document document_;
  ConstraintPool& pool_;
  CompileBudget& budget_;
  bool is_lenient_;
  std::map<const Json*, const Constraint*> known_;
  std::map<const Json*, const Constraint*> references_;
  std::vector<std::pair<const Json*, Reference>> unread_;
  std::vector<Tagged> tagged_;
  std::set<std::string_view> other_names_;  // than keywords
  std::vector<std::string> warnings_;
};

}  // namespace

Reading read_schema(const Json& root, ConstraintPool& pool, CompileBudget& budget, bool is_lenient) {
  return SchemaReader(root, pool, budget, is_lenient).read_all();
}

}  // namespace tarn::grammar::schema

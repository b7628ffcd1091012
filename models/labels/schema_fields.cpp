#include "models/labels/schema_fields.h"

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "models/grammar/schema/document.h"
#include "models/io/common/user_json.h"

namespace tarn {
namespace {

// The values that a schema allows, as compact JSON. Unset if it does not list them.
using ListedValues = std::optional<std::set<std::string>>;

enum class Combination { kAll, kAny };

void combine_values(ListedValues& values, const ListedValues& others, Combination how) {
  if (how == Combination::kAny) {
    if (!others) values.reset();
    if (values) values->insert(others->begin(), others->end());
  } else if (!values) {
    values = others;
  } else if (others) {
    std::erase_if(*values, [&](const std::string& value) { return !others->contains(value); });
  }
}

// What a schema says of a value, and of its properties if it is an object.
struct SchemaOutline {
  ListedValues values;
  std::vector<std::string> names;  // in the order of their first mention
  std::map<std::string, ListedValues> properties;

  void add(const std::string& name, const ListedValues& listed, Combination how) {
    if (const auto [known, is_new] = properties.emplace(name, listed); is_new) {
      names.push_back(name);
    } else {
      combine_values(known->second, listed, how);
    }
  }

  void combine(const SchemaOutline& other, Combination how) {
    combine_values(values, other.values, how);
    for (const std::string& name : other.names) add(name, other.properties.at(name), how);
  }
};

// The keyword's value, if it is a list.
const OrderedJson* list_under(const OrderedJson& schema, const char* keyword) {
  const auto found = schema.find(keyword);
  return found != schema.end() && found->is_array() ? &*found : nullptr;
}

ListedValues values_of_types(const OrderedJson& types) {
  std::set<std::string> values;
  for (const OrderedJson& type : types) {
    if (type != "boolean" && type != "null") return {};
    if (type == "boolean") values.insert({"true", "false"});
    if (type == "null") values.insert("null");
  }
  return values;
}

ListedValues own_values(const OrderedJson& schema) {
  if (schema.contains("const")) return std::set{schema["const"].dump()};
  if (const OrderedJson* listed = list_under(schema, "enum")) {
    std::set<std::string> values;
    for (const OrderedJson& value : *listed) values.insert(value.dump());
    return values;
  }
  return schema.contains("type") ? values_of_types(schema["type"]) : std::nullopt;
}

class SchemaOutliner {
 public:
  explicit SchemaOutliner(const OrderedJson& root) : document_(root, budget_) {}

  // Each part is outlined once. One that refers to itself finds there an outline that says nothing.
  const SchemaOutline& outline(const OrderedJson& schema, bool is_top_level, int depth = 0) {
    const auto [known, is_new] = outlines_.try_emplace({&schema, is_top_level});
    if (is_new && schema.is_object() && depth < grammar::kMaxSchemaDepth)
      known->second = make_outline(schema, is_top_level, depth + 1);
    return known->second;
  }

 private:
  SchemaOutline make_outline(const OrderedJson& schema, bool is_top_level, int depth) {
    SchemaOutline all;
    all.values = own_values(schema);
    for (const auto& [keyword, value] : schema.items()) {
      if (keyword == "properties" && value.is_object() && is_top_level) {
        for (const auto& [name, property] : value.items())
          all.add(name, outline(property, /*is_top_level=*/false, depth).values, Combination::kAll);
      } else if (const OrderedJson* target = keyword == "$ref" ? target_of(schema, value) : nullptr) {
        all.combine(outline(*target, is_top_level, depth), Combination::kAll);
      } else if (keyword == "allOf" && value.is_array()) {
        for (const OrderedJson& part : value) all.combine(outline(part, is_top_level, depth), Combination::kAll);
      } else if ((keyword == "anyOf" || keyword == "oneOf") && value.is_array()) {
        SchemaOutline any;
        any.values.emplace();
        for (const OrderedJson& branch : value) any.combine(outline(branch, is_top_level, depth), Combination::kAny);
        all.combine(any, Combination::kAll);
      }
    }
    if (is_top_level) add_conditional(schema, depth, all);
    return all;
  }

  // A property that only a condition brings.
  void add_conditional(const OrderedJson& schema, int depth, SchemaOutline& all) {
    SchemaOutline any;
    for (const char* keyword : {"then", "else"}) {
      if (schema.contains(keyword))
        any.combine(outline(schema[keyword], /*is_top_level=*/true, depth), Combination::kAny);
    }
    for (const std::string& name : any.names) {
      if (!all.properties.contains(name)) all.add(name, any.properties.at(name), Combination::kAll);
    }
  }

  const OrderedJson* target_of(const OrderedJson& schema, const OrderedJson& reference) const {
    return reference.is_string() ? document_.resolve(schema, reference.get_ref<const std::string&>()) : nullptr;
  }

  grammar::CompileBudget budget_;
  grammar::schema::Document document_;
  std::map<std::pair<const OrderedJson*, bool>, SchemaOutline> outlines_;
};

}  // namespace

std::vector<SchemaField> top_level_fields(std::string_view schema) {
  const OrderedJson root = parse_user_json(schema);
  SchemaOutliner outliner(root);
  const SchemaOutline& outline = outliner.outline(root, /*is_top_level=*/true);
  std::vector<SchemaField> fields;
  for (const std::string& name : outline.names) {
    const ListedValues& values = outline.properties.at(name);
    const bool has_confidence = values && values->size() > values->count("null");
    fields.push_back({name, has_confidence, has_confidence ? *values : std::set<std::string>()});
  }
  return fields;
}

}  // namespace tarn

#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace tarn {

// A property of the object that a JSON Schema describes.
struct SchemaField {
  std::string name;
  bool has_confidence;                // it is an enum or a boolean, perhaps with null
  std::set<std::string> values = {};  // if so, as compact JSON; other keywords may rule out some of them
};

// In the schema's order, through $ref, allOf, and every branch of anyOf and oneOf. `schema` is valid JSON; whatever is
// malformed in it is passed over, for the schema's compiler to report.
std::vector<SchemaField> top_level_fields(std::string_view schema);

}  // namespace tarn

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tarn {

// A property of the object that a JSON Schema describes.
struct SchemaField {
  std::string name;
  bool has_confidence;  // it is an enum or a boolean, perhaps with null
  // If it has, each value that it may take, as compact JSON. Other keywords may rule out some of them.
  std::vector<std::string> values = {};
};

// In the schema's order, through $ref, allOf, and every branch of anyOf and oneOf. `schema` is valid JSON; whatever is
// malformed in it is passed over, for the schema's compiler to report.
std::vector<SchemaField> top_level_fields(std::string_view schema);

}  // namespace tarn

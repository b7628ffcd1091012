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

// In the schema's order, through $ref, allOf, and every branch of anyOf, oneOf and if. Whatever is malformed is passed
// over, for the schema's compiler to report. Throws if it is not JSON, or is beyond that compiler's limits.
std::vector<SchemaField> top_level_fields(std::string_view schema);

}  // namespace tarn

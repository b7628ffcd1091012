#pragma once

#include "app/api/common/errors.h"
#include "models/io/common/json_file.h"

namespace tarn::batch {

// One request of the input, or a line that should have been one.
struct Entry {
  std::string place;  // as in "line 3"
  std::string custom_id;
  OrderedJson request = {};
  std::optional<Error> failure = {};
  std::uint64_t key = 0;  // of its id and content, however the file spells them; unique within a file
  api::Dialect dialect = api::Dialect::kOpenAi;  // whose batch format the line has, and so its answer
  OrderedJson row = {};        // what a prompt template made the request from: a list of cells, or an object
  bool is_past_limit = false;  // it need not be answered in this run
};

// None unless it is an object.
inline std::vector<std::string> keys_of(const OrderedJson& object) {
  std::vector<std::string> keys;
  for (auto item = object.begin(); object.is_object() && item != object.end(); ++item) keys.push_back(item.key());
  return keys;
}

// A JSON value as a table's cell: a string without its quotes, and null as nothing.
inline std::string cell_text(const OrderedJson& value) {
  if (value.is_null()) return "";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace tarn::batch

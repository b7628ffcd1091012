#pragma once

#include <string>
#include <vector>

#include "models/io/common/json_file.h"

namespace tarn::batch {

// What it takes to make a table of a job's input and answers. Each line of such a job has it, so that `merge` needs
// none of the job's flags.
struct TablePlan {
  std::vector<std::string> reads = {};  // the columns that the prompt template names
  std::string encoding = {};
  bool has_labels = false;
  bool has_schema = false;
  std::vector<std::string> fields = {};  // the schema's top-level properties
  std::vector<std::string> scored = {};  // those of them that have a confidence

  OrderedJson to_json() const;
  static TablePlan from_json(const Json& object);
};

}  // namespace tarn::batch

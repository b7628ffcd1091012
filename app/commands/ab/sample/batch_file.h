#pragma once

#include "app/commands/ab/sample/workload.h"
#include "app/commands/batch/input/input.h"
#include "app/commands/batch/planner.h"
#include "models/service/load_options.h"

namespace tarn::ab {

// One pass over the requests of a user's batch file, as `tarn batch` would prepare them.
class BatchFile {
 public:
  BatchFile(const Workload::File& file, const Model& model, const LoadOptions& load);

  // Those of the next line that has any; none at the end.
  std::vector<PreparedRequest> next();

  // For each line so far that `tarn batch` would fail, what is wrong with it.
  const std::vector<std::string>& faults() const { return faults_; }

 private:
  batch::Source source_;
  batch::Input input_;
  batch::Planner planner_;
  std::vector<std::string> faults_;
};

}  // namespace tarn::ab

#include "app/commands/ab/sample/batch_file.h"

#include "app/commands/batch/identity.h"
#include "app/commands/batch/lines.h"

namespace tarn::ab {
namespace {

api::RequestDefaults batch_defaults(const Model& model, const LoadOptions& load, std::optional<Index> new_tokens) {
  api::RequestDefaults given;
  given.settings.max_tokens = new_tokens;
  std::tm& date = given.settings.date.emplace();  // not today's, since midnight would change the prompts
  date.tm_year = 2025 - 1900;
  date.tm_mday = 1;
  return batch::Job{model, load, given, /*is_raw=*/false}.defaults();
}

}  // namespace

BatchFile::BatchFile(const Workload::File& file, const Model& model, const LoadOptions& load)
    : source_(file.source, /*is_read_again=*/false),
      input_(source_),
      planner_(model, batch_defaults(model, load, file.max_tokens), /*is_raw=*/false, load.engine.context) {}

std::vector<PreparedRequest> BatchFile::next() {
  for (std::optional<batch::Entry> entry; (entry = input_.next()) && !entry->is_past_limit;) {
    try {
      return planner_.plan(*entry).requests;
    } catch (const Error& error) {
      faults_.push_back(batch::describe(*entry, error));
    }
  }
  return {};
}

}  // namespace tarn::ab

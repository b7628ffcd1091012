#pragma once

#include "app/commands/batch/output/stamp.h"
#include "app/commands/batch/planner.h"
#include "models/service/completion.h"

// The lines of an output, in the format of OpenAI's Batch API or of Anthropic's Message Batches, as each entry is.
namespace tarn::batch {

// What all the lines of a run have in common.
struct LineFormat {
  Stamp stamp;
  OrderedJson table_plan = {};  // null unless the job has a table or labels
};

std::string answer_line(const LineFormat& format, const Entry& entry, const Task& task,
                        std::span<const Completion> choices);

std::string failure_line(const LineFormat& format, const Entry& entry, const Error& error);

// With its place in the input.
std::string describe(const Entry& entry, const Error& error);

}  // namespace tarn::batch

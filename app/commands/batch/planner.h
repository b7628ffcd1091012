#pragma once

#include "app/api/common/exchange.h"
#include "app/commands/batch/input/entry.h"

namespace tarn::batch {

// What an entry asks for, checked.
struct Task {
  std::unique_ptr<api::Exchange> exchange;
  std::vector<PreparedRequest> requests;  // one for each prompt and choice
};

// Turns entries into tasks, under one job's flags.
class Planner {
 public:
  // `defaults` have a seed, a date and max_tokens. With `is_raw`, a bare prompt is continued and not answered.
  Planner(const Model& model, api::RequestDefaults defaults, bool is_raw, Index context)
      : model_(model), defaults_(std::move(defaults)), is_raw_(is_raw), context_(context) {}

  // An Error from this costs one request, and not the job.
  Task plan(const Entry& entry) const;

  // Before any lowering for the memory limit.
  Index context() const { return context_; }

 private:
  Task read(const Entry& entry) const;

  const Model& model_;
  api::RequestDefaults defaults_;
  bool is_raw_;
  Index context_;
};

}  // namespace tarn::batch

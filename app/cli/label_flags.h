#pragma once

#include "app/cli/flags.h"
#include "models/service/request.h"

namespace tarn::cli {

// For using a model as a classifier.
struct LabelFlags {
  // After GenerateFlags::define(), whose flags these exclude.
  void define(const Flags& flags);

  // Throws a UsageError if --schema-in-prompt has no schema in these settings.
  void require_schema(const Settings& settings) const;

  LabelOptions options;
};

}  // namespace tarn::cli

#pragma once

#include "app/cli/flags.h"
#include "models/service/request.h"

namespace tarn::cli {

// For using a model as a classifier.
struct LabelFlags {
  // After GenerateFlags::define(), whose flags these exclude.
  void define(const Flags& flags);

  LabelOptions options;
};

}  // namespace tarn::cli

#pragma once

#include "app/cli/flags.h"
#include "models/service/model.h"

namespace tarn::cli {

// The flags that nearly every command has.
struct CommonFlags {
  enum class ModelFlag { kRequired, kOptional, kNone };

  void define(const Flags& flags, ModelFlag model_flag = ModelFlag::kRequired);

  std::string model;
  bool json = false;
};

// With a progress bar for any download.
Model open_model(OpenOptions options);

// For a second model that may be absent, since a Model cannot be moved into an optional.
struct OpenedModel {
  explicit OpenedModel(const std::string& name) : model(open_model({.model = name})) {}
  Model model;
};

}  // namespace tarn::cli

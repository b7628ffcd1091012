#pragma once

#include "app/cli/common_flags.h"
#include "app/cli/flags.h"
#include "models/service/load_options.h"
#include "models/service/model.h"

namespace tarn::cli {

// Speculative decoding.
class DraftFlags {
 public:
  static constexpr const char* kHeading = "Speculative decoding (it changes only the speed)";

  void define(const Flags& flags, bool is_on_by_default = true);

  // Opens any draft model, which lives as long as this does.
  void apply(const Model& target, LoadOptions& load);

 private:
  enum class Mode { kOff, kLookup, kModel, kMtp };

  bool is_on_by_default_ = true;
  std::optional<Mode> mode_;
  std::optional<std::string> model_name_;
  std::optional<OpenedModel> draft_;
};

}  // namespace tarn::cli

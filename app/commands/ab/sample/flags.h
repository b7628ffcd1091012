#pragma once

#include "app/cli/common_flags.h"
#include "app/cli/engine_flags.h"
#include "app/cli/text_flags.h"

namespace tarn::ab {

inline constexpr std::array<std::string_view, 4> kWorkloads = {"decode", "prefill", "chat", "batch"};

// A comparison and each of its samples are given the same flags.
struct AbFlags {
  void define(const cli::Flags& flags);

  cli::CommonFlags common;
  cli::TextFlags text;
  cli::EngineFlags engine;
  std::vector<std::string> arms;  // not yet parsed: a sample must load no library but its own
  std::string workload = "decode";
  std::optional<Index> new_tokens;
  std::optional<Index> rounds;
  std::optional<std::string> replay;
  std::optional<std::string> trace;
  std::optional<std::string> html;
  std::optional<std::string> csv;
  bool is_sample = false;
};

}  // namespace tarn::ab

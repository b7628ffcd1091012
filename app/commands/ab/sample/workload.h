#pragma once

#include "app/commands/batch/input/source.h"
#include "models/service/model.h"

namespace tarn::ab {

inline constexpr std::array<std::string_view, 5> kWorkloads = {"decode", "prefill", "chat", "batch", "serve"};

// The requests that every sample of an arm runs.
struct Workload {
  // Its answer is greedy, and ignores end tokens.
  struct Item {
    std::vector<Token> prompt;
    Index new_tokens;

    // For a server's traffic.
    Index steps_before = 0;           // from the previous arrival to this one
    bool follows_idle_gap = false;    // it arrives once all the others have ended
    Index cancel_after = kUnlimited;  // in tokens of the answer; at zero, the client gives up while it waits
  };

  struct File {
    batch::SourceOptions source;
    std::optional<Index> max_tokens;  // for the requests that do not say
  };

  std::vector<Item> items = {};
  bool is_conversation = false;  // each item follows the prompts and answers before it
  bool is_traffic = false;
  Index parallel = 1;
  std::optional<File> batch_file = {};  // in place of the items

  Index longest_sequence() const;
  std::string describe() const;
};

// What the user has asked for.
struct WorkloadOptions {
  std::string name = "decode";
  std::optional<std::string> text;  // in place of random tokens
  TokenizerOptions tokenizer;
  std::optional<Index> new_tokens;
  std::optional<Index> requests;  // of the traffic
  std::uint64_t seed = 0;
};

// A user's text is taken whole for decode and prefill, a line an item for chat and batch, and in excerpts for serve.
Workload make_workload(const WorkloadOptions& options, const Model& model, Index parallel);

}  // namespace tarn::ab

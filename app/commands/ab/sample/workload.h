#pragma once

#include "app/commands/ab/sample/flags.h"
#include "models/service/service.h"

namespace tarn::ab {

// The requests that every sample runs. Answers are greedy, and ignore end tokens.
struct Workload {
  struct Item {
    std::vector<Token> prompt;
    Index new_tokens;
  };

  std::vector<Item> items;
  bool is_conversation = false;  // each item follows the prompts and answers before it
  Index parallel = 1;

  Index longest_sequence() const;
  std::string describe() const;
};

// Of random tokens, or of the user's own text: whole for decode and prefill, and a line an item for chat and batch.
Workload make_workload(const AbFlags& flags, const Model& model);

LoadOptions load_options_for(const Workload& workload, const cli::EngineFlags& flags, const Model& model,
                             AllocatorChoice allocator);

struct Outcome {
  double seconds;
  std::uint64_t hash;
};

// The time is what a user would wait, from each request to its last token. The hash is of all the logits.
Outcome run_workload(const Workload& workload, Service& service);

}  // namespace tarn::ab

#pragma once

#include "app/commands/batch/input.h"
#include "app/prompter.h"

namespace tarn::batch {

// What an entry asks for, checked.
struct Task {
  bool is_chat = true;
  std::string model;  // as the answer is to name it
  Prompt prompt;
  Settings settings;
  EngineRequest request;
  Index choices = 1;
  std::optional<Index> top_logprobs;  // nothing if no log-probabilities are wanted

  EngineRequest request_for(Index choice) const;
};

// Turns entries into tasks, under one job's flags.
class Planner {
 public:
  // `settings` has a seed, a date and max_tokens.
  Planner(const Options& options, Settings settings, Prompter& prompter, const Checkpoint& checkpoint,
          EngineOptions limits)
      : options_(options),
        settings_(std::move(settings)),
        prompter_(prompter),
        checkpoint_(checkpoint),
        limits_(limits) {}

  // Throws a Failure.
  Task plan(const Entry& entry) const;

  OutputProcessor reply_to(const Task& task) const { return prompter_.reply(task.prompt, task.settings); }

  // Before any lowering for the memory limit.
  Index context() const { return limits_.context; }

 private:
  Task read(const Entry& entry) const;
  AdapterSet adapters_for(const JsonOutput& model) const;
  Prompt chat_prompt(const JsonOutput& body, const Settings& settings) const;
  Prompt raw_prompt(const JsonOutput& body) const;

  const Options& options_;
  Settings settings_;
  Prompter& prompter_;
  const Checkpoint& checkpoint_;
  EngineOptions limits_;
};

}  // namespace tarn::batch

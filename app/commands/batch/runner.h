#pragma once

#include <deque>
#include <unordered_map>

#include "app/api/openai_response.h"
#include "app/commands/batch/answers.h"
#include "app/commands/batch/output.h"
#include "app/commands/batch/tally.h"
#include "app/loaded_model.h"

namespace tarn::batch {

// Keeps the engine full, and writes the answers in the order of the input.
class Runner {
 public:
  Runner(const LoadedModel& loaded, const Planner& planner, const Tokenizer& tokenizer, Stamp stamp, Output& output,
         Tally& tally);

  // All entries but those that are `done`.
  void run(Input& input, Answers& done);

  Index kv_bytes() const { return engine_.kv_bytes(); }

 private:
  struct Work {
    Entry entry;
    Task task;
    std::vector<Choice> choices = {};
    Index unfinished = 0;
    bool is_cut_short = false;  // by a context that was lowered for the memory limit
  };

  // A line of the output. Once it is finished, only its text is kept.
  struct Slot {
    std::unique_ptr<Work> work;
    std::string line;
    std::string failure;
  };

  bool has_room() const;
  void start(Entry entry);
  void listen(const TokenEvent& event);
  void finish(Slot& slot);
  void fail(Slot& slot, const Entry& entry, const Error& failure);
  Error lack_of_memory() const;
  void write_finished();
  void keep_house();

  EngineOptions limits_;
  Engine engine_;
  const Planner& planner_;
  const Tokenizer& tokenizer_;
  Stamp stamp_;
  Output& output_;
  Tally& tally_;
  std::deque<Slot> window_;  // from the first line not yet written
  Index waiting_bytes_ = 0;
  std::unordered_map<RequestId, std::pair<Slot*, Index>> choice_of_;
};

}  // namespace tarn::batch

#pragma once

#include <deque>

#include "app/commands/batch/job_stats.h"
#include "app/commands/batch/lines.h"
#include "app/commands/batch/output/answers.h"
#include "app/commands/batch/output/output.h"
#include "models/service/service.h"

namespace tarn::batch {

// Keeps the service busy, and writes the answers in the order of the input, through a bounded reorder buffer.
class Runner {
 public:
  Runner(Service& service, const Planner& planner, LineFormat format, Output& output, JobStats& stats)
      : service_(service), planner_(planner), format_(std::move(format)), output_(output), stats_(stats) {}

  // All entries up to the limit, but those that are `done`.
  void run(Input& input, Answers& done);

 private:
  struct Work {
    Entry entry;
    Task task;
    std::vector<RequestHandle> handles = {};  // both have one for each choice
    std::vector<Completion> choices = {};
    bool has_schema = false;
  };

  // A line of the output. Once it is finished, only its text is kept.
  struct Slot {
    std::unique_ptr<Work> work;
    std::string line;
  };

  bool has_room() const;
  void start(Entry entry);
  void read_events(Slot& slot);
  void finish(Slot& slot);
  void fail(Slot& slot, const Entry& entry, const Error& error);
  bool is_context_lowered() const { return service_.engine_options().context < planner_.context(); }
  Error lack_of_memory() const;
  void write_finished();
  void do_periodic_work();

  Service& service_;
  const Planner& planner_;
  LineFormat format_;
  Output& output_;
  JobStats& stats_;
  std::deque<Slot> window_;  // from the first line not yet written
  std::vector<Slot*> running_;
  Index running_choices_ = 0;
  Index waiting_bytes_ = 0;
};

}  // namespace tarn::batch

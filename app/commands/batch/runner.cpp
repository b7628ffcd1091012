#include "app/commands/batch/runner.h"

#include "app/terminal/interrupt.h"

namespace tarn::batch {
namespace {

// Answers that wait behind a slow one take memory, and a kill would lose them.
constexpr Index kMaxWaitingLines = 2048;
constexpr Index kMaxWaitingBytes = 16 * kMiB;

}  // namespace

void Runner::run(Input& input, Answers& done) {
  for (bool has_more = true; has_more || !window_.empty(); write_finished()) {
    // A slow writer to the input must not hold up the answers under way.
    if (!has_more || !has_room() || !(window_.empty() || input.is_ready())) {
      service_.step({}, [this] { do_periodic_work(); });
      for (Slot* slot : running_) read_events(*slot);
      std::erase_if(running_, [](const Slot* slot) { return !slot->work; });
      continue;
    }
    do_periodic_work();
    if (window_.empty() && !input.is_ready()) output_.sync();
    std::optional<Entry> entry = input.next();
    has_more = entry && !entry->is_past_limit;
    if (has_more && done.claim(*entry) == nullptr) start(std::move(*entry));
  }
}

bool Runner::has_room() const {
  const Index max_num_seqs = service_.engine_options().max_num_seqs;
  return running_choices_ < max_num_seqs && std::ssize(window_) < max_num_seqs + kMaxWaitingLines &&
         waiting_bytes_ < kMaxWaitingBytes;
}

void Runner::start(Entry entry) {
  Slot& slot = window_.emplace_back();
  Task task;
  try {
    task = planner_.plan(entry);
    for (const PreparedRequest& request : task.requests) {
      if (min_context(request.engine) > service_.engine_options().context) throw lack_of_memory();
    }
  } catch (const Error& error) {
    return fail(slot, entry, error);
  }
  entry.request = entry.row = nullptr;
  slot.work = std::make_unique<Work>(Work{std::move(entry), std::move(task)});
  Work& work = *slot.work;
  work.has_schema = work.task.requests.front().has_schema;
  for (PreparedRequest& request : std::exchange(work.task.requests, {}))
    work.handles.push_back(service_.submit(std::move(request)));
  work.choices.resize(work.handles.size());
  running_choices_ += std::ssize(work.choices);
  running_.push_back(&slot);
}

void Runner::read_events(Slot& slot) {
  Work& work = *slot.work;
  for (size_t i = 0; i < work.choices.size(); ++i) {
    while (std::optional<Event> next = work.handles[i].next()) {
      if (std::holds_alternative<event::Sampled>(*next)) ++stats_.completion_tokens;
      work.choices[i].add(std::move(*next));
      if (work.choices[i].has_ended()) --running_choices_;
    }
  }
  if (std::ranges::all_of(work.choices, &Completion::has_ended)) finish(slot);
}

void Runner::finish(Slot& slot) {
  const std::unique_ptr<Work> work = std::move(slot.work);
  const api::Usage usage = work->task.exchange->usage(work->choices);
  stats_.prompt_tokens += usage.prompt;
  stats_.cached_tokens += usage.cached;
  for (const Completion& choice : work->choices) {
    if (choice.error) return fail(slot, work->entry, *choice.error);
    // A shorter answer would depend on the memory limit.
    if (choice.finish_reason == FinishReason::kContextFull && is_context_lowered())
      return fail(slot, work->entry, lack_of_memory());
  }
  if (work->has_schema) stats_.unfinished_json += std::ranges::count(work->choices, false, &Completion::has_stopped);
  stats_.unfinished_reasoning += std::ranges::count_if(work->choices, &Completion::is_cut_in_reasoning);
  slot.line = answer_line(format_, work->entry, work->task, work->choices);
  waiting_bytes_ += std::ssize(slot.line);
}

void Runner::fail(Slot& slot, const Entry& entry, const Error& error) {
  slot.line = failure_line(format_, entry, error);
  waiting_bytes_ += std::ssize(slot.line);
}

Error Runner::lack_of_memory() const {
  return Error(
      fmt::format("it needs more than the {} tokens that fit the memory limit", service_.engine_options().context),
      "raise that, and give --redo failed", ErrorCode::kMemoryLimit);
}

void Runner::write_finished() {
  for (; !window_.empty() && !window_.front().work; window_.pop_front()) {
    const Slot& slot = window_.front();
    output_.append(slot.line);
    waiting_bytes_ -= std::ssize(slot.line);
    stats_.add(Outcome(parse_output_line(slot.line)));
  }
}

void Runner::do_periodic_work() {
  check_interrupt();
  output_.sync_if_due();
  stats_.show_progress();
}

}  // namespace tarn::batch

#include "app/commands/batch/runner.h"

#include "app/terminal/interrupt.h"

namespace tarn::batch {
namespace {

// Answers that wait behind a slow one take memory, and a kill would lose them.
constexpr Index kMaxWaitingLines = 2048;
constexpr Index kMaxWaitingBytes = 16 * kMiB;

}  // namespace

Runner::Runner(const LoadedModel& loaded, const Planner& planner, const Tokenizer& tokenizer, Stamp stamp,
               Output& output, Tally& tally)
    : limits_(loaded.engine_options()),
      engine_(loaded.model(), limits_),
      planner_(planner),
      tokenizer_(tokenizer),
      stamp_(std::move(stamp)),
      output_(output),
      tally_(tally) {
  engine_.set_progress_callback([this](const Batch& /*step*/, double /*share_done*/) { keep_house(); });
}

void Runner::run(Input& input, Answers& done) {
  for (bool has_more = true; has_more || !window_.empty(); write_finished()) {
    // A slow writer to the input must not hold up the answers under way.
    if (!has_more || !has_room() || !(window_.empty() || input.is_ready())) {
      engine_.step([this](const TokenEvent& event) { listen(event); });
      continue;
    }
    keep_house();
    if (window_.empty() && !input.is_ready()) output_.sync();
    std::optional<Entry> entry = input.next();
    has_more = entry.has_value();
    if (entry && done.claim(*entry) == nullptr) start(std::move(*entry));
  }
}

bool Runner::has_room() const {
  return std::ssize(choice_of_) < limits_.max_num_seqs &&
         std::ssize(window_) < limits_.max_num_seqs + kMaxWaitingLines && waiting_bytes_ < kMaxWaitingBytes;
}

void Runner::start(Entry entry) {
  Slot& slot = window_.emplace_back();
  try {
    Task task = planner_.plan(entry);
    if (std::ssize(task.request.prompt) >= limits_.context) throw lack_of_memory();
    slot.work = std::make_unique<Work>(Work{{entry.place, entry.custom_id, nullptr, {}, entry.key}, std::move(task)});
  } catch (const Error& failure) {
    return fail(slot, entry, failure);
  }
  Work& work = *slot.work;
  for (Index choice = 0; choice < work.task.choices; ++choice) {
    work.choices.push_back({planner_.reply_to(work.task)});
    if (work.task.request.max_new_tokens == 0) continue;
    choice_of_[engine_.submit(work.task.request_for(choice))] = {&slot, choice};
    ++work.unfinished;
  }
  if (work.unfinished == 0) finish(slot);
}

void Runner::listen(const TokenEvent& event) {
  const auto [slot, index] = choice_of_.at(event.request);
  Work& work = *slot->work;
  Choice& choice = work.choices[index];
  choice.reply.add(event);
  if (work.task.top_logprobs) {
    Choice::TopLogprobs& top_logprobs = choice.top_logprobs.emplace_back();
    for (const Token token : event.distribution.top(*work.task.top_logprobs))
      top_logprobs.emplace_back(token, event.distribution.logprob(token));
  }
  ++tally_.completion_tokens;
  if (event.finish == Finish::kNotYet && !choice.reply.stopped()) return;

  engine_.cancel(event.request);
  choice_of_.erase(event.request);
  choice.reply.finish();
  if (work.task.request.constraint && !choice.reply.stopped()) ++tally_.unfinished_json;
  const bool wants_more = !choice.reply.stopped() && std::ssize(choice.reply.ids()) < work.task.request.max_new_tokens;
  work.is_cut_short |= wants_more && event.position + 1 == limits_.context && limits_.context < planner_.context();
  if (--work.unfinished == 0) finish(*slot);
}

void Runner::finish(Slot& slot) {
  const std::unique_ptr<Work> work = std::move(slot.work);
  tally_.prompt_tokens += std::ssize(work->task.request.prompt);
  tally_.cached_tokens += work->choices.front().reply.reused();
  // A shorter answer would depend on the memory limit.
  if (work->is_cut_short) return fail(slot, work->entry, lack_of_memory());
  slot.line = answer_line(stamp_, work->entry, work->task, work->choices, tokenizer_);
  waiting_bytes_ += std::ssize(slot.line);
}

void Runner::fail(Slot& slot, const Entry& entry, const Error& failure) {
  slot.line = failure_line(stamp_, entry, failure);
  slot.failure = describe(entry, failure);
  waiting_bytes_ += std::ssize(slot.line);
}

Error Runner::lack_of_memory() const {
  return Error(fmt::format("it needs more than the {} tokens that fit the memory limit", limits_.context),
               "raise that, delete this line, and resume", ErrorCode::kMemoryLimit);
}

void Runner::write_finished() {
  for (; !window_.empty() && !window_.front().work; window_.pop_front()) {
    const Slot& slot = window_.front();
    output_.append(slot.line);
    waiting_bytes_ -= std::ssize(slot.line);
    ++tally_.done;
    if (slot.failure.empty()) continue;
    ++tally_.failed;
    tally_.log_failure(slot.failure);
  }
}

void Runner::keep_house() {
  check_interrupt();
  output_.sync_if_due();
  tally_.show_progress();
}

}  // namespace tarn::batch

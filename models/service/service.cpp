#include "models/service/service.h"

#include "core/log.h"
#include "core/units.h"
#include "models/runtime/draft_model.h"

namespace tarn {
namespace {

// The options that weights are about to be loaded with. It warns of what the user may not expect of them.
const RunnerOptions& announced(const Checkpoint& checkpoint, const MemoryPlan& plan) {
  const RunnerOptions& runner = plan.options().runner;
  const auto converts = [&](const auto& entry) {
    return loaded_type(checkpoint, entry.first, runner.weights.preset) != entry.second.type;
  };
  if (runner.weights.preset != nullptr && std::ranges::none_of(checkpoint.tensors, converts)) {
    log::warn("converting the weights to {} has no effect: the model has no floating-point matrices of another type",
              runner.weights.preset->name);
  }
  if (plan.has_limited_weights() && !matrices_left_in_file(checkpoint, runner.weights).empty()) {
    log::warn(
        "the model does not fit the {} that are available, so part of it is read from its file at each step; a smaller "
        "one would be much faster",
        format_bytes(plan.limit()));
  }
  return runner;
}

// The engine must not call back into a step that has ended.
struct CallbackScope {
  ~CallbackScope() {
    engine.set_progress_callback({});
    engine.set_failure_callback({});
  }

  Engine& engine;
};

}  // namespace

Service::Service(const Model& model, const LoadOptions& options)
    : Service(model.checkpoint(), MemoryPlan(model.checkpoint(), options)) {}

Service::Service(const Checkpoint& checkpoint, const MemoryPlan& plan)
    : engine_options_(plan.settle()),
      max_unread_events_(plan.options().max_unread_events),
      memory_(plan.options().allocator, plan.memory_options(engine_options_)),
      runner_(checkpoint, announced(checkpoint, plan), memory_, engine_options_.longest_step()),
      engine_(runner_, engine_options_, load_proposer(checkpoint, plan.options())) {
  memory_.reset_counts();
}

// The proposer that has weights, if any.
std::unique_ptr<Proposer> Service::load_proposer(const Checkpoint& checkpoint, const LoadOptions& options) {
  if (options.runner.mtp) return make_mtp_proposer(runner_, engine_options_);
  if (options.draft_model == nullptr) return nullptr;
  draft_runner_.emplace(*options.draft_model, draft_model_options(options.runner), memory_, /*max_step_rows=*/0);
  return make_draft_model_proposer(*draft_runner_, engine_options_, guess_draft_cost(*options.draft_model, checkpoint));
}

RequestHandle Service::submit(PreparedRequest request, std::function<void()> on_event) {
  auto events = std::make_shared<EventQueue>(std::move(on_event));
  ActiveRequest active(request, events);
  const std::scoped_lock lock(mutex_);
  submissions_.push_back({std::move(request.engine), std::move(active)});
  has_submission_.notify_one();
  return RequestHandle(std::move(events));
}

bool Service::step(std::chrono::milliseconds wait, FunctionRef<void()> between_layers) {
  if (!active_.empty()) wait = {};
  for (Submission& submission : take_submissions(wait)) start(submission);
  drop_abandoned();

  const CallbackScope scope = {engine_};
  engine_.set_failure_callback([this](RequestId id, const Error& error) { remove(id).fail(error); });
  engine_.set_progress_callback([&](const Batch& batch, double share_done) {
    on_layer(batch, share_done);
    between_layers();
  });
  return engine_.step([this](const TokenEvent& token) { on_token(token); });
}

void Service::trim() {
  drop_abandoned();
  engine_.trim();
}

std::list<Service::Submission> Service::take_submissions(std::chrono::milliseconds wait) {
  std::unique_lock lock(mutex_);
  if (wait.count() > 0) has_submission_.wait_for(lock, wait, [&] { return !submissions_.empty(); });
  return std::exchange(submissions_, {});
}

void Service::start(Submission& submission) {
  const EngineRequest& request = submission.for_engine;
  if (request.max_new_tokens == 0 && !(request.score_prompt && request.prompt.size() > 1))
    return submission.active.finish(FinishReason::kLength);
  std::optional<RequestId> id;
  try {
    id = engine_.submit(std::move(submission.for_engine));
    active_.emplace(*id, std::move(submission.active));
  } catch (const Error& error) {
    submission.active.fail(error);  // it was prepared for a longer context than the memory limit has left
  } catch (const std::bad_alloc&) {
    if (id) engine_.cancel(*id);
    throw;
  }
}

// Those that are cancelled, or no longer read.
void Service::drop_abandoned() {
  for (auto next = active_.begin(); next != active_.end();) {
    const auto& [id, request] = *next++;
    if (request.is_cancelled()) {
      remove(id).finish(FinishReason::kCancelled);
    } else if (request.unread_events() >= max_unread_events_) {
      remove(id).fail(Error("the answer was not read as it came", "read it sooner", ErrorCode::kReaderTooSlow));
    }
  }
}

void Service::on_token(const TokenEvent& token) {
  std::optional<FinishReason> reason;
  try {
    reason = active_.at(token.request).add(token, engine_options_.context);
  } catch (const std::bad_alloc&) {
    remove(token.request);  // the engine will not report this token again
    throw;
  }
  if (reason) remove(token.request).finish(*reason);
}

void Service::on_layer(const Batch& batch, double share_done) {
  for (const Batch::Run& run : batch.runs) active_.at(engine_.owner_of(run)).report_progress(run, share_done);
}

ActiveRequest Service::remove(RequestId id) {
  engine_.cancel(id);
  return std::move(active_.extract(id).mapped());
}

}  // namespace tarn

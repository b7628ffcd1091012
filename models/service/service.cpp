#include "models/service/service.h"

#include "core/log.h"
#include "core/units.h"
#include "models/runtime/draft_model.h"
#include "models/runtime/fingerprint.h"

namespace tarn {
namespace {

// A step reads from disk for this long, or for as long as the last forward pass took, so that streams keep flowing.
constexpr double kMinRestoreSeconds = 0.005;

// Of the last forward pass's time, for a writer that is behind. A pass may fill, and so evict, many blocks.
constexpr double kWriterShare = 0.125;

// Throws what need not wait for the weights.
MemoryPlan plan_load(const Checkpoint& checkpoint, const LoadOptions& options) {
  if (options.disk_cache) {
    if (!options.engine.prefix_cache) throw UsageError("a cache on disk needs the prefix cache", "leave that on");
    make_cache_folder(options.disk_cache->folder);
  }
  return {checkpoint, options};
}

// Each token of a scored prompt needs its logits, and of any other the last does.
std::span<const Token> reusable_tokens(const EngineRequest& request) {
  if (request.score_prompt || request.prompt.empty()) return {};
  return std::span(request.prompt).first(request.prompt.size() - 1);
}

// The allocator, once its device has passed the back end's check of the kernels that these models need. That comes
// before the models take any memory, so it counts against no limit and shows in no trace.
const AllocatorChoice& checked_allocator(const Checkpoint& checkpoint, const LoadOptions& options) {
  KernelUse use;
  const auto add = [&](const Checkpoint& model, const RunnerOptions& runner, const EngineOptions& engine) {
    add_kernel_use(use, model, runner.weights, engine.kv_layout(model.config));
  };
  add(checkpoint, options.runner, options.engine);
  if (options.runner.mtp) add(*checkpoint.mtp, options.runner, options.engine);
  if (options.draft_model != nullptr) add(*options.draft_model, draft_model_options(options.runner), options.engine);
  if (const auto& reference = options.reference) {
    const bool has_weights = reference->model != nullptr;
    add(has_weights ? *reference->model : checkpoint,
        has_weights ? ReferenceOptions::runner_options(options.runner) : options.runner,
        reference->engine_options(options.engine));
  }
  options.runner.backend->check_kernels(use, options.allocator.device);
  return options.allocator;
}

bool leaves_weights_in_file(const Checkpoint& checkpoint, const LoadOptions& options) {
  const Checkpoint* reference = options.reference_model();
  return !matrices_left_in_file(checkpoint, options.runner.weights).empty() ||
         (reference != nullptr &&
          !matrices_left_in_file(*reference, ReferenceOptions::runner_options(options.runner).weights).empty());
}

// The plan's options for the weights, with a warning where they will not do what the user expects.
const RunnerOptions& checked_runner_options(const Checkpoint& checkpoint, const MemoryPlan& plan) {
  const RunnerOptions& runner = plan.options().runner;
  const auto converts = [&](const auto& entry) {
    return loaded_type(checkpoint, entry.first, runner.weights.preset) != entry.second.type;
  };
  if (runner.weights.preset != nullptr && std::ranges::none_of(checkpoint.tensors, converts)) {
    log::warn("converting the weights to {} has no effect: the model has no floating-point matrices of another type",
              runner.weights.preset->name);
  }
  if (plan.has_limited_weights() && leaves_weights_in_file(checkpoint, plan.options())) {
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
    : Service(model.checkpoint(), plan_load(model.checkpoint(), options)) {}

Service::Service(const Checkpoint& checkpoint, const MemoryPlan& plan)
    : engine_options_(plan.settle()),
      max_unread_events_(plan.options().max_unread_events),
      kv_cache_max_bytes_(plan.filled_kv_bytes(engine_options_)),
      memory_(checked_allocator(checkpoint, plan.options()), plan.memory_options(engine_options_)),
      runner_(checkpoint, checked_runner_options(checkpoint, plan), memory_, engine_options_.longest_step()),
      engine_(runner_, engine_options_, load_proposer(checkpoint, plan.options())) {
  const LoadOptions& options = plan.options();
  if (const Checkpoint* reference = options.reference_model()) {
    reference_runner_.emplace(*reference, ReferenceOptions::runner_options(options.runner), memory_,
                              /*max_step_rows=*/0);
  }
  if (options.reference)
    reference_engine_.emplace(reference_runner(), options.reference->engine_options(engine_options_));
  if (options.disk_cache) {
    const Checksum identity = kv_identity(checkpoint, options.runner, engine_options_, memory_.device());
    disk_cache_.emplace(*options.disk_cache, identity, engine_.cache(), memory_, [this] {
      const std::scoped_lock lock(mutex_);
      has_work_.notify_one();
    });
  }
  memory_.reset_counts();
}

// The proposer that has weights, if any.
std::unique_ptr<Proposer> Service::load_proposer(const Checkpoint& checkpoint, const LoadOptions& options) {
  if (options.runner.mtp) return make_mtp_proposer(runner_, engine_options_);
  if (options.draft_model == nullptr) return nullptr;
  draft_runner_.emplace(*options.draft_model, draft_model_options(options.runner), memory_, /*max_step_rows=*/0);
  return make_draft_model_proposer(*draft_runner_, engine_options_, guess_draft_cost(*options.draft_model, checkpoint));
}

RequestHandle Service::submit(PreparedRequest request, std::shared_ptr<EventReader> reader) {
  auto events = std::make_shared<EventQueue>(std::move(reader));
  ActiveRequest active(request, events);
  const std::scoped_lock lock(mutex_);
  submissions_.push_back({std::move(request.engine), std::move(active)});
  has_work_.notify_one();
  return RequestHandle(std::move(events));
}

bool Service::step(std::chrono::milliseconds wait, FunctionRef<void()> between_layers) {
  if (!active_.empty()) wait = {};
  if (disk_cache_) disk_cache_->flush_for(kWriterShare * last_pass_seconds_);
  for (Submission& submission : take_submissions(wait)) start(submission);
  drop_abandoned();
  if (disk_cache_) restore_prompts(*disk_cache_);

  const CallbackScope scope = {engine_};
  engine_.set_failure_callback([this](RequestId id, const Error& error) { remove(id).fail(error); });
  engine_.set_progress_callback([&](const Batch& batch, double share_done) {
    on_layer(batch, share_done);
    between_layers();
  });
  const Stopwatch stopwatch;
  const bool has_run = engine_.step([this](const TokenEvent& token) { on_token(token); });
  last_pass_seconds_ = stopwatch.seconds();
  return has_run || engine_.next_to_restore();
}

void Service::fail_newest(const Error& error) {
  if (!active_.empty()) remove(active_.rbegin()->first).fail(error);
}

void Service::flush() {
  if (!disk_cache_) return;
  for (const auto& [id, started] : active_) disk_cache_->save(started.tokens, started.adapters);
  disk_cache_->flush();
}

void Service::trim() {
  drop_abandoned();
  engine_.trim();
}

// The disk cache's writer is fed at least once, and for as long as there is nothing else to do.
std::list<Service::Submission> Service::take_submissions(std::chrono::milliseconds wait) {
  const auto deadline = std::chrono::steady_clock::now() + wait;
  const auto has_work = [&] { return !submissions_.empty() || (disk_cache_ && disk_cache_->writer_is_waiting()); };
  for (;;) {
    if (disk_cache_) disk_cache_->feed_writer();
    std::unique_lock lock(mutex_);
    const bool was_woken =
        std::chrono::steady_clock::now() < deadline && has_work_.wait_until(lock, deadline, has_work);
    if (!was_woken || !submissions_.empty()) return std::exchange(submissions_, {});
  }
}

void Service::start(Submission& submission) {
  const EngineRequest& request = submission.for_engine;
  if (request.max_new_tokens == 0 && !(request.score_prompt && request.prompt.size() > 1))
    return submission.active.finish(FinishReason::kLength);
  std::optional<RequestId> id;
  try {
    // A step scores all its rows at once, before the reader has had a chance to read any.
    const Index max_unread = max_unread_events_ + (request.score_prompt ? engine_options_.longest_step() : 0);
    const AdapterSet adapters = request.adapters;
    std::vector<Token> tokens = disk_cache_ ? request.prompt : std::vector<Token>();
    DiskCache::Restoration restoration;
    if (disk_cache_) restoration = disk_cache_->find(reusable_tokens(request), adapters);
    id = engine_.submit(std::move(submission.for_engine), restoration.tokens);
    active_.emplace(
        *id, Started{std::move(submission.active), max_unread, adapters, std::move(tokens), std::move(restoration)});
  } catch (const Error& error) {
    submission.active.fail(error);  // it was prepared for a longer context than the memory limit has left
  } catch (const std::bad_alloc&) {
    if (id) engine_.cancel(*id);
    throw;
  }
}

void Service::restore_prompts(DiskCache& disk_cache) {
  const double seconds = std::max(kMinRestoreSeconds, last_pass_seconds_);
  for (const Stopwatch stopwatch; stopwatch.seconds() < seconds;) {
    const std::optional<RequestId> id = engine_.next_to_restore();
    if (!id) return;
    Started& started = active_.at(*id);
    const std::span<const Token> tokens = std::span(started.tokens).first(started.restoration.tokens);
    if (!disk_cache.restore(started.restoration, tokens, started.adapters, seconds - stopwatch.seconds())) return;
    started.restoration = {};
    engine_.end_restore(*id);
  }
}

// Those that are cancelled, or no longer read.
void Service::drop_abandoned() {
  for (auto next = active_.begin(); next != active_.end();) {
    const auto& [id, started] = *next++;
    if (started.request.is_cancelled()) {
      remove(id).finish(FinishReason::kCancelled);
    } else if (started.request.unread_events() >= started.max_unread_events) {
      remove(id).fail(Error("the answer was not read as it came", "read it sooner", ErrorCode::kReaderTooSlow));
    }
  }
}

void Service::on_token(const TokenEvent& token) {
  std::optional<FinishReason> reason;
  try {
    Started& started = active_.at(token.request);
    if (disk_cache_ && token.position == std::ssize(started.tokens)) started.tokens.push_back(token.token);
    reason = started.request.add(token, engine_options_.context);
  } catch (const std::bad_alloc&) {
    remove(token.request);  // the engine will not report this token again
    throw;
  }
  if (reason) remove(token.request).finish(*reason);
}

void Service::on_layer(const Batch& batch, double share_done) {
  for (const Batch::Run& run : batch.runs) active_.at(engine_.owner_of(run)).request.report_progress(run, share_done);
}

ActiveRequest Service::remove(RequestId id) {
  engine_.cancel(id);
  Started started = std::move(active_.extract(id).mapped());
  if (disk_cache_) disk_cache_->save(std::move(started.tokens), started.adapters);
  return std::move(started.request);
}

}  // namespace tarn

#include "models/service/memory_plan.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/log.h"
#include "core/os/machine.h"
#include "core/units.h"
#include "models/runtime/cache/disk_cache.h"
#include "models/runtime/draft_model.h"
#include "models/runtime/engine.h"

namespace tarn {
namespace {

constexpr Index kMinStepTokens = 16;
constexpr Index kRoomToAnswer = 512;  // in tokens
constexpr Index kMaxRetainedBlocks = Index{1} << 32;
// For code that has not run yet, the stacks of threads, and the records of weights and requests.
constexpr Index kProgramGrowth = 8 * kMiB;

Index total_of(const MemoryEstimate& needs) { return needs.weights + needs.kv + needs.scratch + needs.graphs; }

Index with_overhead(Index bytes, double overhead) {
  return static_cast<Index>(static_cast<double>(std::min(bytes, kMaxBytes)) * overhead);
}

// The factor by which an allocator's granule may enlarge a KV cache.
double rounding_of(const KvLayout& layout, Index granule) {
  double rounding = 1;
  for (const Index block : {layout.block_bytes(), layout.sliding_bytes(), layout.state_bytes}) {
    if (block <= granule / 2) continue;
    rounding = std::max(rounding, static_cast<double>(round_up(block, granule)) / static_cast<double>(block));
  }
  return rounding;
}

// What is available leaves out what the process has already.
Index process_bytes(const LoadOptions& options) {
  if (!options.fills_memory || !options.allocator.device->is_host()) return 0;
  return (options.memory_limit ? current_rss_bytes() : 0) + kProgramGrowth + options.reserved_bytes;
}

// A binary search from 1 to `max`. Zero if nothing fits.
Index largest(Index max, FunctionRef<bool(Index)> fits) {
  Index fitting = 0;
  for (Index beyond = max + 1; beyond - fitting > 1;) {
    const Index middle = (fitting + beyond) / 2;
    (fits(middle) ? fitting : beyond) = middle;
  }
  return fitting;
}

}  // namespace

MemoryPlan::MemoryPlan(const Checkpoint& checkpoint, const LoadOptions& options)
    : checkpoint_(checkpoint),
      options_(options),
      limit_(effective_memory_limit(options.memory_limit, *options.allocator.device)),
      process_bytes_(process_bytes(options)) {
  make_estimators();
  // A shorter context could change an answer, which drafts must not.
  if (options.runner.mtp && options.mtp_is_optional && !fits(with_context(options.engine.context))) {
    options_.runner.mtp = false;
    make_estimators();
  }
  Index& resident = options_.runner.weights.max_resident_bytes;
  const bool may_limit_weights =
      options.runner.backend->can_map_weights() && !options.memory_limit && resident == kMaxBytes;
  if (may_limit_weights && !fits(with_context(std::min(options.min_context + kRoomToAnswer, options.engine.context)))) {
    resident = limit_ / 2;  // the other half is for the KV cache, and for the file's pages as they pass through
    if (reference_estimator_) resident /= 2;  // for each model
    has_limited_weights_ = true;
    make_estimators();
  }
  if (options.shares_kv_cache) shorten_step();
}

void MemoryPlan::make_estimators() {
  estimator_.emplace(checkpoint_, options_.runner, options_.draft_model);
  if (const Checkpoint* reference = options_.reference_model())
    reference_estimator_.emplace(*reference, ReferenceOptions::runner_options(options_.runner));
}

// A shorter step needs less scratch, though not at every halving. So it is halved until the context fits, or no
// shorter one would buy a context that is longer by a fiftieth. That point does not depend on the context asked for.
void MemoryPlan::shorten_step() {
  const auto with_margin = [](Index context) { return context + context / 50; };
  const Index wanted = options_.engine.context;
  if (fits(with_context(wanted))) return;
  Index& step = options_.engine.max_num_batched_tokens;
  std::vector<std::pair<Index, Index>> contexts;  // by step
  Index longest = 0;
  for (;; step /= 2) {
    const Index context = largest(with_margin(wanted), [&](Index tried) { return fits(with_context(tried)); });
    contexts.emplace_back(step, context);
    longest = std::max(longest, context);
    if (longest == with_margin(wanted) || step < 2 * kMinStepTokens) break;
  }
  if (longest == 0) return;
  step = std::ranges::find_if(contexts, [&](const auto& tried) { return with_margin(tried.second) >= longest; })->first;
}

EngineOptions MemoryPlan::with_context(Index context) const {
  EngineOptions engine = options_.engine;
  engine.context = context;
  if (options_.shares_kv_cache) engine.cache_blocks = 0;
  return engine;
}

MemoryEstimate MemoryPlan::live_bytes(const EngineOptions& engine) const {
  // As if each row were a sequence, so that what fits does not depend on max_num_seqs.
  EngineOptions widest = engine;
  if (options_.shares_kv_cache)
    widest.max_num_seqs = std::max(engine.max_num_seqs, std::min<Index>(engine.max_num_batched_tokens, 4096));
  MemoryEstimate needs = estimator_->estimate(widest, options_.scoring);
  if (options_.fills_memory)
    needs.scratch = std::max(needs.scratch, estimator_->estimate(widest, !options_.scoring).scratch);
  needs.kv = estimator_->kv_bytes(engine);
  if (options_.disk_cache && options_.allocator.device->is_host())
    needs.kv += DiskCache::buffer_bytes(engine.kv_layout(checkpoint_.config));
  if (options_.reference) add_reference(options_.reference->engine_options(engine), needs);
  return needs;
}

const ModelConfig& MemoryPlan::reference_config() const {
  const Checkpoint* own = options_.reference_model();
  return (own != nullptr ? *own : checkpoint_).config;
}

// Its steps lie between the first engine's, so the two share their scratch. With weights of its own it uses no graphs.
void MemoryPlan::add_reference(const EngineOptions& engine, MemoryEstimate& needs) const {
  const MemoryEstimate own = (reference_estimator_ ? *reference_estimator_ : *estimator_).estimate(engine, true);
  if (reference_estimator_) needs.weights += own.weights;
  needs.scratch = std::max(needs.scratch, own.scratch);
  needs.kv += cache_bytes(reference_config(), engine);
  // Its logits wait on the host for the first engine's.
  if (options_.runner.backend->uses_host_memory())
    needs.kv += kLogitRows * checkpoint_.config.vocab_size * Index{sizeof(float)};
}

MemoryEstimate MemoryPlan::reserved_bytes(const EngineOptions& engine) const {
  const MemoryEstimate live = live_bytes(engine);
  const AllocatorChoice& allocator = options_.allocator;
  double rounding = rounding_of(engine.kv_layout(checkpoint_.config), allocator.granule);
  if (const Checkpoint* draft = options_.draft_model)
    rounding = std::max(rounding, rounding_of(engine.kv_layout(draft->config), allocator.granule));
  if (options_.runner.mtp)
    rounding = std::max(rounding, rounding_of(engine.kv_layout(checkpoint_.mtp->config), allocator.granule));
  if (const std::optional<ReferenceOptions>& reference = options_.reference) {
    const KvLayout layout = reference->engine_options(engine).kv_layout(reference_config());
    rounding = std::max(rounding, rounding_of(layout, allocator.granule));
  }
  return {live.weights, with_overhead(live.kv, allocator.overhead * rounding) + allocator.slack,
          with_overhead(live.scratch, allocator.overhead) + allocator.slack,
          with_overhead(live.graphs, allocator.overhead)};
}

// What a limit on the whole process must leave room for, since no allocator sees it.
Index MemoryPlan::uncounted_bytes(const EngineOptions& engine) const {
  if (process_bytes_ == 0) return 0;
  Index bytes = process_bytes_ + bookkeeping_bytes(checkpoint_.config, engine);
  if (options_.draft_model != nullptr)
    bytes += bookkeeping_bytes(options_.draft_model->config, draft_model_limits(engine));
  return bytes + (options_.disk_cache ? DiskCache::kMaxHeapBytes : 0);
}

bool MemoryPlan::fits(const EngineOptions& engine, Index other_bytes) const {
  return total_of(reserved_bytes(engine)) + uncounted_bytes(engine) + other_bytes <= limit_;
}

Index MemoryPlan::needed_bytes() const {
  const EngineOptions engine = with_context(options_.engine.context);
  return total_of(reserved_bytes(engine)) + uncounted_bytes(engine);
}

Index MemoryPlan::longest_context() const {
  if (fits(with_context(options_.engine.context))) return options_.engine.context;
  return largest(options_.engine.context, [&](Index context) { return fits(with_context(context)); });
}

Index MemoryPlan::blocks_that_fit(EngineOptions engine, Index other_bytes) const {
  // The kernel can drop a mapped table's pages, so they give way to one context, but not to more.
  const Index mapped = options_.fills_memory && options_.memory_limit ? estimator_->mapped_bytes() : 0;
  return largest(options_.fills_memory ? kMaxRetainedBlocks : options_.engine.max_blocks(), [&](Index blocks) {
    engine.cache_blocks = blocks;
    if (options_.fills_memory) engine.retained_blocks = blocks;
    return fits(engine, mapped + other_bytes);
  });
}

// Each further sequence needs a recurrent state or a sliding window of its own, so a context that takes all the room
// would leave one sequence alone. Those can have the memory of half the context, until a sequence needs it.
Index MemoryPlan::short_cache_blocks(EngineOptions engine) const {
  const KvLayout layout = engine.kv_layout(checkpoint_.config);
  const Index at_once = engine.max_long_seqs(layout);
  if (at_once == engine.max_num_seqs) return 0;
  // A draft's cache keeps the size that it has for the whole context.
  const Index draft_bytes = estimator_->kv_bytes(engine) - cache_bytes(checkpoint_.config, engine);
  engine.short_cache_blocks = blocks_that_fit(with_context(ceil_div(engine.context, 2)),
                                              with_overhead(draft_bytes, options_.allocator.overhead));
  if (options_.runner.mtp) engine.short_cache_blocks = std::min(engine.short_cache_blocks, engine.max_blocks());
  const EngineOptions shorter = engine.for_short_sequences();
  return shorter.max_long_seqs(layout) > at_once ? shorter.max_blocks() : 0;
}

EngineOptions MemoryPlan::settle() const {
  EngineOptions engine = with_context(settle_context());
  if (!options_.shares_kv_cache) return engine;
  engine.cache_blocks = blocks_that_fit(engine);
  // Running sequences may need all that is available, but old prefixes must not take it from other programs.
  if (options_.fills_memory) engine.retained_blocks = engine.cache_blocks / (options_.memory_limit ? 1 : 2);
  engine.short_cache_blocks = short_cache_blocks(engine);
  const KvLayout layout = engine.kv_layout(checkpoint_.config);
  if (const Index sequences = engine.for_short_sequences().max_long_seqs(layout); sequences < engine.max_num_seqs) {
    const bool has_states = layout.state_bytes > 0;
    log::info("there is memory for the {} of {} at once; a shorter context allows more",
              has_states ? "states" : "sliding windows",
              count_of(sequences, has_states ? "sequence" : "long sequence"));
  }
  return engine;
}

Index MemoryPlan::settle_context() const {
  const Index wanted = options_.engine.context;
  const Index context = longest_context();
  if (context == wanted) return wanted;
  const Index least = std::min(options_.min_context, wanted);
  if (context < least) throw refusal(least);
  const Index graphs = reserved_bytes(with_context(context)).graphs;
  log::info("the context is lowered from {} to {} tokens, to fit {}{}", wanted, context, describe_limit(),
            graphs > 0 ? fmt::format("; without graphs there would be {} more", format_bytes(graphs)) : "");
  return context;
}

MemoryOptions MemoryPlan::memory_options(const EngineOptions& settled) const {
  const MemoryEstimate needs = reserved_bytes(settled);
  Index tensors = std::ssize(checkpoint_.tensors) + std::ssize(checkpoint_.loras);
  if (options_.draft_model != nullptr) tensors += std::ssize(options_.draft_model->tensors);
  if (options_.runner.mtp) tensors += std::ssize(checkpoint_.mtp->tensors);
  if (const Checkpoint* reference = options_.reference_model())
    tensors += std::ssize(reference->tensors) + std::ssize(reference->loras);
  const Index padding = 4 * kCacheLine * tensors;
  const Index limit = limit_ - uncounted_bytes(settled);
  const Index least_scratch = reserved_bytes(settled.for_short_sequences()).scratch;
  return {.limit = limit,
          .cache_limit = limit - needs.weights - least_scratch,
          .watchers = options_.watchers,
          .weights_bytes = needs.weights + padding};
}

Index MemoryPlan::filled_kv_bytes(const EngineOptions& settled) const {
  const auto filled = [&](EngineOptions engine) {
    if (options_.fills_memory) engine.cache_blocks = engine.retained_blocks;
    return estimator_->kv_bytes(engine);
  };
  return std::max(filled(settled), filled(settled.for_short_sequences()));
}

std::string MemoryPlan::describe_limit() const {
  std::string text = "the memory limit of " + format_bytes(limit_);
  if (options_.memory_limit == limit_) return text;
  const Device& device = *options_.allocator.device;
  return fmt::format("{} (all that is available{})", text, device.is_host() ? "" : " on " + device.name());
}

Error MemoryPlan::refusal(Index context) const {
  const MemoryEstimate live = live_bytes(with_context(context));
  const MemoryEstimate reserved = reserved_bytes(with_context(context));
  const Index uncounted = uncounted_bytes(with_context(context));
  const Index total = total_of(reserved) + uncounted;
  const Index slack = total_of(reserved) - total_of(live);
  std::string other_weights = options_.draft_model != nullptr ? " with the draft model's" : "";
  if (reference_estimator_) other_weights += " with the reference model's";
  const std::string cause = fmt::format(
      "this job needs {}MiB (weights {}{}, a KV cache of {} tokens {}, temporaries {}, {}{}allocator overhead {}), "
      "which is over {}",
      ceil_div(total, kMiB), format_bytes(live.weights), other_weights,
      context * (options_.shares_kv_cache ? 1 : options_.engine.max_num_seqs), format_bytes(live.kv),
      format_bytes(live.scratch), live.graphs > 0 ? fmt::format("graphs {}, ", format_bytes(live.graphs)) : "",
      uncounted > 0 ? fmt::format("the program itself {}, ", format_bytes(uncounted)) : "", format_bytes(slack),
      describe_limit());
  const auto error = [&](std::string_view saving, ErrorCode code) {
    const char* more_room = options_.memory_limit == limit_ ? "raise the limit" : "free some memory";
    return Error(cause, fmt::format("{}, or {}", more_room, saving), code);
  };
  if (live.weights >= limit_ || live.weights > 9 * total / 10) {
    if (!options_.runner.backend->can_map_weights())
      return error("use a smaller or more quantized model", ErrorCode::kMemoryLimit);
    return error("use a smaller or more quantized model, or keep less of it resident", ErrorCode::kWeightsTooLarge);
  }
  if (total - reserved.graphs <= limit_) return error("turn graphs off", ErrorCode::kGraphsTooLarge);
  if (total - slack <= limit_ && options_.allocator.name != kDefaultAllocator)
    return error("try another allocator", ErrorCode::kAllocator);
  return error("try a shorter text, context or step, or a 4-bit KV cache", ErrorCode::kKvCacheTooLarge);
}

}  // namespace tarn

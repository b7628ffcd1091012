#include "app/memory_plan.h"

#include "app/loading.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/machine.h"
#include "core/units.h"

namespace tarn {
namespace {

constexpr Index kMinStep = 16;
constexpr Index kRoomToAnswer = 512;  // in tokens

Index total_of(const MemoryEstimate& needs) { return needs.weights + needs.kv + needs.scratch + needs.graphs; }

Index with_overhead(Index bytes, double overhead) {
  return static_cast<Index>(static_cast<double>(std::min(bytes, kMaxBytes)) * overhead);
}

// From 1 to `most`, or else zero.
Index largest(Index most, FunctionRef<bool(Index)> fits) {
  Index fitting = 0;
  for (Index beyond = most + 1; beyond - fitting > 1;) {
    const Index middle = (fitting + beyond) / 2;
    (fits(middle) ? fitting : beyond) = middle;
  }
  return fitting;
}

}  // namespace

MemoryPlan::MemoryPlan(const EngineFlags& flags, const Checkpoint& checkpoint, const Job& job)
    : flags_(flags), checkpoint_(checkpoint), job_(job), limit_(memory_limit(flags)) {
  estimator_.emplace(checkpoint, model_options(flags_));
  const bool may_leave_weights = !flags.device.gpu && !flags.memory_limit && !flags.resident_weights;
  // The other half is for the cache, and for the file's pages as they pass through.
  if (may_leave_weights && total_of(needs(std::min(job.least_context + kRoomToAnswer, job.engine.context))) > limit_) {
    flags_.resident_weights = limit_ / 2;
    estimator_.emplace(checkpoint, model_options(flags_));
  }
  if (!job.takes_turns) return;
  // Scratch gives way first, where that buys a context that is longer by a fiftieth.
  for (Index context = longest_context(); job_.engine.max_num_batched_tokens >= 2 * kMinStep;) {
    const Index step = std::exchange(job_.engine.max_num_batched_tokens, job_.engine.max_num_batched_tokens / 2);
    const Index shorter = std::exchange(context, longest_context());
    if (context > shorter + shorter / 50 || context == 0) continue;
    job_.engine.max_num_batched_tokens = step;
    break;
  }
}

EngineOptions MemoryPlan::options_for(Index context) const {
  EngineOptions engine = job_.engine;
  engine.context = context;
  if (job_.takes_turns) engine.cache_blocks = 0;
  return engine;
}

MemoryEstimate MemoryPlan::live_bytes(EngineOptions engine) const {
  // As if each row were a sequence, so that what fits does not depend on -np.
  EngineOptions widest = engine;
  if (job_.takes_turns)
    widest.max_num_seqs = std::max(engine.max_num_seqs, std::min<Index>(engine.max_num_batched_tokens, 4096));
  MemoryEstimate needs = estimator_->estimate(widest, job_.scoring);
  needs.kv = cache_bytes(checkpoint_.config, engine);
  if (job_.second_cache) {
    engine.key_type = engine.value_type = *job_.second_cache;
    needs.kv += cache_bytes(checkpoint_.config, engine);
    if (!flags_.device.gpu) needs.kv += kLogitRows * checkpoint_.config.vocab_size * Index{sizeof(double)};
  }
  return needs;
}

MemoryEstimate MemoryPlan::needs(const EngineOptions& engine) const {
  const MemoryEstimate needs = live_bytes(engine);
  const double overhead = flags_.allocator.overhead;
  const Index slack = flags_.allocator.slack;
  const Index granule = flags_.allocator.granule;
  const KvLayout layout = engine.kv_layout(checkpoint_.config);
  double pages = 1;
  for (const Index block : {layout.block_bytes(), layout.sliding_bytes(), layout.state_bytes}) {
    if (block > granule / 2)
      pages = std::max(pages, static_cast<double>(round_up(block, granule)) / static_cast<double>(block));
  }
  return {needs.weights, with_overhead(needs.kv, overhead * pages) + slack,
          with_overhead(needs.scratch, overhead) + slack, with_overhead(needs.graphs, overhead)};
}

Index MemoryPlan::longest_context() const {
  return largest(job_.engine.context, [&](Index context) { return total_of(needs(context)) <= limit_; });
}

EngineOptions MemoryPlan::settle() const {
  EngineOptions engine = options_for(settle_context());
  if (!job_.takes_turns) return engine;
  engine.cache_blocks = largest(job_.engine.max_blocks(), [&](Index blocks) {
    engine.cache_blocks = blocks;
    return total_of(needs(engine)) <= limit_;
  });
  const KvLayout layout = engine.kv_layout(checkpoint_.config);
  const Index windows = engine.sliding_parts_to_hold(layout) / parts_in_window(layout);
  if (windows < engine.max_num_seqs)
    log::info("there is memory for the sliding windows of {} long sequences at once; lower -c for more", windows);
  if (const Index max_recurrent_seqs = engine.max_recurrent_seqs(layout); max_recurrent_seqs < engine.max_num_seqs)
    log::info("there is memory for the states of {} at once; lower -c for more",
              count_of(max_recurrent_seqs, "sequence"));
  return engine;
}

Index MemoryPlan::settle_context() const {
  const Index wanted = job_.engine.context;
  if (total_of(needs(wanted)) <= limit_) return wanted;
  const bool is_given = flags_.memory_limit == limit_;
  std::string limit = "the memory limit of " + format_bytes(limit_);
  if (!is_given)
    limit += fmt::format(" (all that is available{})", flags_.device.gpu ? " on " + flags_.device.hardware() : "");
  Index context = longest_context();
  const Index least = std::min(job_.least_context, wanted);
  if (context < least) refuse(least, limit, is_given ? "raise --memory-limit" : "free some memory");
  // Each further sequence needs states of its own, so a context that took all the room would leave them running alone.
  if (job_.takes_turns && job_.engine.kv_layout(checkpoint_.config).state_bytes > 0)
    context = std::max(least, context / 2);
  log::info("-c is lowered from {} to {} tokens, to fit {}{}", wanted, context, limit,
            needs(context).graphs > 0 ? "; --graphs off would leave more room" : "");
  return context;
}

void MemoryPlan::refuse(Index context, std::string_view limit, std::string_view first_remedy) const {
  const MemoryEstimate live = live_bytes(options_for(context));
  const Index total = total_of(needs(context));
  const Index slack = total - total_of(live);
  std::string_view remedy = "try a shorter text, a lower -c or -ub, or --kv q4";
  if (live.weights >= limit_ || live.weights > 9 * total / 10) {
    remedy = flags_.device.gpu ? "use a smaller or more quantized model"
                               : "use a smaller or more quantized model, or a lower --resident-weights";
  } else if (total - needs(context).graphs <= limit_) {
    remedy = "give --graphs off";
  } else if (total - slack <= limit_ && flags_.allocator.name != kDefaultAllocator) {
    remedy = "try another allocator";
  }
  throw Error(fmt::format("this job needs {}MiB (weights {}, a cache of {} tokens {}, scratch {}, {}the allocator's "
                          "slack {}), which is over {}",
                          ceil_div(total, kMiB), format_bytes(live.weights),
                          context * (job_.takes_turns ? 1 : job_.engine.max_num_seqs), format_bytes(live.kv),
                          format_bytes(live.scratch),
                          live.graphs > 0 ? fmt::format("graphs {}, ", format_bytes(live.graphs)) : "",
                          format_bytes(slack), limit),
              fmt::format("{}, or {}", first_remedy, remedy));
}

}  // namespace tarn

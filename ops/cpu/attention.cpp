#include "ops/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tarn::cpu {
namespace {

// Queries that share a pass over the KV cache: enough to amortize its dequantization, few enough to stay in L1 and L2.
constexpr Index kTaskQueries = 96;

// Flash-decoding: with fewer tasks than this for each thread, the splits of one context are divided among threads too,
// as long as their partial results fit in a small buffer.
constexpr Index kTasksPerThread = 8;
constexpr Index kMaxSplitFloats = 4 * kMiB;

// Some tokens of one sequence, with query heads that share a KV head.
struct Task {
  const Batch::Run* run;
  Index first_row;
  Index tokens;
  Index first_head;
  Index window;

  Index first_position() const { return run->first_position + first_row - run->first_row; }
  Index first_split() const { return std::max<Index>(first_position() - window + 1, 0) / kSplitTokens; }
  Index splits() const { return ceil_div(first_position() + tokens, kSplitTokens) - first_split(); }
};

class Attention {
 public:
  Attention(const Context& context, Tensor queries, const Floats& sinks, const Batch& batch, Index layer, Tensor out)
      : context_(context),
        kv_(batch.kv.of(layer)),
        sinks_(sinks.data()),
        queries_(queries),
        out_(out),
        padded_dim_(kv_.padded_head_dim()),
        num_heads_(queries.cols / kv_.head_dim),
        group_(group_for(batch)),
        task_tokens_(
            std::min(ceil_div(kTaskQueries, group_), std::ranges::max(batch.runs, {}, &Batch::Run::rows).rows)),
        state_floats_(task_tokens_ * group_ * (padded_dim_ + kSoftmaxExtra)),
        tasks_(list_tasks(batch)),
        scaled_(context.memory, context.threads, task_tokens_ * group_ * padded_dim_),
        quantized_(context.memory, context.threads, task_tokens_ * group_ * padded_dim_ / kQuantBlockSize),
        scores_(context.memory, context.threads, task_tokens_ * group_ * kBlockTokens) {}

  // Both ways compute the same splits and merge them in the same order, so they give the same bits.
  void run() const {
    Index max_splits = 0;
    for (const Task& task : tasks_.span()) max_splits = std::max(max_splits, task.splits());
    const bool splits_in_parallel = context_.threads > 1 && max_splits > 1 &&
                                    tasks_.size() < kTasksPerThread * context_.threads &&
                                    tasks_.size() * max_splits * state_floats_ <= kMaxSplitFloats;
    splits_in_parallel ? run_by_splits(max_splits) : run_by_tasks();
  }

 private:
  // All the query heads of a KV head, unless that would leave threads with nothing to do.
  Index group_for(const Batch& batch) const {
    Index splits = 0;
    for (const Batch::Run& run : batch.runs) {
      const Index keys = std::min(run.first_position + run.rows, kv_.window);
      splits += ceil_div(run.rows, kTaskQueries) * ceil_div(keys, kSplitTokens);
    }
    const Index whole = num_heads_ / kv_.num_kv_heads;
    Index group = whole;
    while (group > 1 && (whole % group != 0 || splits * num_heads_ / group < context_.threads)) --group;
    return group;
  }

  Buffer<Task> list_tasks(const Batch& batch) const {
    Index tiles = 0;
    for (const Batch::Run& run : batch.runs) tiles += ceil_div(run.rows, task_tokens_);
    Buffer<Task> tasks(context_.memory, num_heads_ / group_, tiles);
    Task* next = tasks.data();
    for (Index head = 0; head < num_heads_; head += group_) {
      for (const Batch::Run& run : batch.runs) {
        for (Index first = 0; first < run.rows; first += task_tokens_) {
          *next++ = {&run, run.first_row + first, std::min(task_tokens_, run.rows - first), head, kv_.window};
        }
      }
    }
    return tasks;
  }

  void run_by_tasks() const {
    const Floats states(context_.memory, context_.threads, 2 * state_floats_);
    context_.parallel_for(tasks_.size(), [&](Index index, int thread) {
      const Task& task = tasks_.data()[index];
      const AttentionJob job = prepare(task, thread);
      float* total = states.row(thread);
      context_.kernels.attend(job, task.first_split(), scores_.row(thread), total);
      for (Index split = 1; split < task.splits(); ++split) {
        context_.kernels.attend(job, task.first_split() + split, scores_.row(thread), total + state_floats_);
        merge(task, total + state_floats_, total);
      }
      finish(task, total);
    });
  }

  void run_by_splits(Index splits) const {
    const Floats states(context_.memory, tasks_.size() * splits, state_floats_);
    context_.parallel_for(states.rows(), [&](Index index, int thread) {
      const Task& task = tasks_.data()[index / splits];
      if (index % splits >= task.splits()) return;
      context_.kernels.attend(prepare(task, thread), task.first_split() + index % splits, scores_.row(thread),
                              states.row(index));
    });
    context_.parallel_for(tasks_.size(), [&](Index index, int /*thread*/) {
      const Task& task = tasks_.data()[index];
      float* total = states.row(index * splits);
      for (Index split = 1; split < task.splits(); ++split) merge(task, states.row(index * splits + split), total);
      finish(task, total);
    });
  }

  float* head_of(Tensor x, const Task& task, Index query) const {
    return x.row(task.first_row + query / group_) + (task.first_head + query % group_) * kv_.head_dim;
  }

  AttentionJob prepare(const Task& task, int thread) const {
    const Index count = task.tokens * group_;
    const float scale = 1 / std::sqrt(static_cast<float>(kv_.head_dim));
    for (Index query = 0; query < count; ++query) {
      const float* head = head_of(queries_, task, query);
      float* scaled = scaled_.row(thread) + query * padded_dim_;
      std::fill(std::transform(head, head + kv_.head_dim, scaled, [&](float x) { return x * scale; }),
                scaled + padded_dim_, 0.0F);
    }
    if (is_quantized(kv_.key_type)) {
      context_.kernels.quantize_activations(scaled_.row(thread), count * padded_dim_, quantized_.row(thread));
    }
    const Index kv_head = task.first_head / (num_heads_ / kv_.num_kv_heads);
    return {.key_type = kv_.key_type,
            .value_type = kv_.value_type,
            .blocks = task.run->blocks_of(kv_),
            .keys_offset = kv_.keys_offset(kv_head),
            .values_offset = kv_.values_offset(kv_head),
            .queries = {count, padded_dim_, scaled_.row(thread), padded_dim_, quantized_.row(thread)},
            .first_position = task.first_position(),
            .queries_per_token = group_,
            .window = task.window};
  }

  void merge(const Task& task, const float* states, float* totals) const {
    for (Index query = 0; query < task.tokens * group_; ++query) {
      const Index at = query * (padded_dim_ + kSoftmaxExtra);
      context_.kernels.merge_softmax(states + at, padded_dim_, totals + at);
    }
  }

  void finish(const Task& task, const float* totals) const {
    for (Index query = 0; query < task.tokens * group_; ++query) {
      const float* total = totals + query * (padded_dim_ + kSoftmaxExtra);
      const float sink = sinks_ == nullptr ? -INFINITY : sinks_[task.first_head + query % group_];
      context_.kernels.finish_softmax(total, sink, padded_dim_, kv_.head_dim, head_of(out_, task, query));
    }
  }

  const Context& context_;
  LayerLayout kv_;
  const float* sinks_;
  Tensor queries_;
  Tensor out_;
  Index padded_dim_;
  Index num_heads_;
  Index group_;  // query heads in a task
  Index task_tokens_;
  Index state_floats_;  // for all the queries of a task
  Buffer<Task> tasks_;
  Floats scaled_;
  Buffer<QuantizedBlock> quantized_;
  Floats scores_;
};

}  // namespace

Index attention_scratch_bytes(const LayerLayout& kv, Index heads, Index rows, Index context, int threads) {
  const Index group = heads / kv.num_kv_heads;
  const Index padded_dim = kv.padded_head_dim();
  const Index queries = std::min(kTaskQueries + group - 1, rows * group);
  const Index state = queries * (padded_dim + kSoftmaxExtra);
  const Index splits =
      threads > 1 && context > kSplitTokens ? std::min(ceil_div(context, kSplitTokens), kMaxSplitFloats) : 0;
  const Index states =
      std::max(2 * state * threads, std::min(kTasksPerThread * threads * splits * state, kMaxSplitFloats));
  return (states + threads * queries * (padded_dim + kBlockTokens)) * Index{sizeof(float)} +
         threads * queries * padded_dim / kQuantBlockSize * Index{sizeof(QuantizedBlock)} +
         rows * heads * Index{sizeof(Task)};
}

void attention(const Context& context, Tensor queries, const Floats& sinks, const Batch& batch, Index layer,
               Tensor out) {
  Attention(context, queries, sinks, batch, layer, out).run();
}

}  // namespace tarn::cpu

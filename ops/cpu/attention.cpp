#include "ops/cpu/attention.h"

#include <algorithm>
#include <cmath>

#include "ops/cpu/shared_prefixes.h"

namespace tarn::cpu {
namespace {

// Queries that share a pass over the KV cache: enough to amortize reading it, few enough to stay in L2.
constexpr Index kTaskQueries = 96;

// Flash-decoding: with fewer tasks than this for each thread, the splits of one context are divided among threads too,
// as long as their partial results fit in a small buffer.
constexpr Index kTasksPerThread = 8;
constexpr Index kMaxSplitFloats = 4 * kMiB;

// Tokens of one sequence, or of several that share a prefix, with query heads that share a KV head.
struct Task {
  Index first_token;  // in the order of SharedPrefixes
  Index tokens;
  Index first_head;
  Index first_split;
  Index splits;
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
        query_floats_(padded_dim_ + kSoftmaxExtra),
        num_heads_(queries.cols / kv_.head_dim),
        order_(context.memory, batch, kv_, can_share_prefixes(batch)),
        group_(choose_group()),
        tasks_(list_tasks()),
        task_queries_(std::ranges::max(tasks_.span(), {}, &Task::tokens).tokens * group_),
        state_floats_(task_queries_ * query_floats_),
        scaled_(context.memory, context.threads, task_queries_ * padded_dim_),
        codes_(context.memory, context.threads, task_queries_ * padded_dim_),
        scales_(context.memory, context.threads, task_queries_),
        scores_(context.memory, context.threads, task_queries_ * kBlockTokens) {}

  // Both ways compute the same splits and merge them in the same order, so they give the same bits.
  void run() const {
    const Index max_splits = std::ranges::max(tasks_.span(), {}, &Task::splits).splits;
    const bool splits_in_parallel = context_.threads > 1 && max_splits > 1 &&
                                    tasks_.size() < kTasksPerThread * context_.threads &&
                                    tasks_.size() * max_splits * state_floats_ <= kMaxSplitFloats;
    splits_in_parallel ? run_by_splits(max_splits) : run_by_tasks();
  }

 private:
  // Sharing makes fewer and larger tasks. There must still be enough, or else room to divide their splits.
  bool can_share_prefixes(const Batch& batch) const {
    const Index queries = batch.rows() * num_heads_;
    const Index longest = std::ranges::max(batch.runs, {}, &Batch::Run::first_position).first_position;
    return queries >= kTaskQueries * context_.threads ||
           queries * query_floats_ * ceil_div(longest + 1, kSplitTokens) <= kMaxSplitFloats;
  }

  // Calls visit(task) for the tasks of the first head, if each has `group` heads.
  void for_each_tile(Index group, FunctionRef<void(Task)> visit) const {
    for (Index first = 0, tokens = 0; first < order_.tokens(); first += tokens) {
      tokens = order_.count_sharing(first, std::min(first + ceil_div(kTaskQueries, group), order_.tokens()), 0);
      const Index* positions = order_.positions() + first;
      const Index first_split = std::max<Index>(positions[0] - kv_.window + 1, 0) / kSplitTokens;
      const Index last_split = *std::max_element(positions, positions + tokens) / kSplitTokens;
      visit({first, tokens, 0, first_split, last_split + 1 - first_split});
    }
  }

  // All the query heads of a KV head, unless that would leave threads with nothing to do.
  Index choose_group() const {
    const Index whole = num_heads_ / kv_.num_kv_heads;
    for (Index group = whole; group > 1; --group) {
      if (whole % group != 0) continue;
      Index splits = 0;
      for_each_tile(group, [&](Task task) { splits += task.splits; });
      if (splits * num_heads_ / group >= context_.threads) return group;
    }
    return 1;
  }

  Buffer<Task> list_tasks() const {
    Index tiles = 0;
    for_each_tile(group_, [&](Task /*task*/) { ++tiles; });
    Buffer<Task> tasks(context_.memory, num_heads_ / group_, tiles);
    Index tile = 0;
    for_each_tile(group_, [&](Task task) {
      for (; task.first_head < num_heads_; task.first_head += group_) tasks.row(task.first_head / group_)[tile] = task;
      ++tile;
    });
    return tasks;
  }

  void run_by_tasks() const {
    const Floats states(context_.memory, context_.threads, 2 * state_floats_);
    context_.parallel_for(tasks_.size(), [&](Index index, int thread) {
      const Task& task = tasks_.data()[index];
      prepare_queries(task, thread);
      float* total = states.row(thread);
      attend(task, task.first_split, thread, total);
      for (Index split = 1; split < task.splits; ++split) {
        attend(task, task.first_split + split, thread, total + state_floats_);
        merge(task, total + state_floats_, total);
      }
      finish(task, total);
    });
  }

  void run_by_splits(Index splits) const {
    const Floats states(context_.memory, tasks_.size() * splits, state_floats_);
    // Consecutive splits stay together where they can, since each prefetches the start of the next.
    const Index parts = std::min(splits, ceil_div(kTasksPerThread * context_.threads, tasks_.size()));
    context_.parallel_for(tasks_.size() * parts, [&](Index index, int thread) {
      const Task& task = tasks_.data()[index / parts];
      const Index first = ceil_div(index % parts * task.splits, parts);
      const Index end = ceil_div((index % parts + 1) * task.splits, parts);
      if (first < end) prepare_queries(task, thread);
      for (Index split = first; split < end; ++split)
        attend(task, task.first_split + split, thread, states.row(index / parts * splits + split));
    });
    context_.parallel_for(tasks_.size(), [&](Index index, int /*thread*/) {
      const Task& task = tasks_.data()[index];
      float* total = states.row(index * splits);
      for (Index split = 1; split < task.splits; ++split) merge(task, states.row(index * splits + split), total);
      finish(task, total);
    });
  }

  float* head_of(Tensor x, const Task& task, Index query) const {
    return x.row(order_.row(task.first_token + query / group_)) + (task.first_head + query % group_) * kv_.head_dim;
  }

  void prepare_queries(const Task& task, int thread) const {
    const float scale = 1 / std::sqrt(static_cast<float>(kv_.head_dim));
    for (Index query = 0; query < task.tokens * group_; ++query) {
      const float* head = head_of(queries_, task, query);
      float* scaled = scaled_.row(thread) + query * padded_dim_;
      std::fill(std::transform(head, head + kv_.head_dim, scaled, [&](float x) { return x * scale; }),
                scaled + padded_dim_, 0.0F);
      if (!is_quantized(kv_.key_type)) continue;
      context_.kernels.hadamard(padded_dim_, scaled);
      scales_.row(thread)[query] =
          context_.kernels.quantize_query(scaled, padded_dim_, codes_.row(thread) + query * padded_dim_);
    }
  }

  // One pass over a split for each stretch of the task's tokens that share it.
  void attend(const Task& task, Index split, int thread, float* states) const {
    const Index kv_head = task.first_head / (num_heads_ / kv_.num_kv_heads);
    const Index end = task.first_token + task.tokens;
    for (Index first = task.first_token, tokens = 0; first < end; first += tokens) {
      tokens = order_.count_sharing(first, end, split);
      const Index query = (first - task.first_token) * group_;
      const AttentionJob job = {.key_type = kv_.key_type,
                                .value_type = kv_.value_type,
                                .blocks = order_.run(first + tokens - 1).blocks_of(kv_),
                                .keys_offset = kv_.keys_offset(kv_head),
                                .values_offset = kv_.values_offset(kv_head),
                                .padded_dim = padded_dim_,
                                .window = kv_.window,
                                .tokens = tokens,
                                .queries_per_token = group_,
                                .positions = order_.positions() + first,
                                .queries = scaled_.row(thread) + query * padded_dim_,
                                .query_codes = codes_.row(thread) + query * padded_dim_,
                                .query_scales = scales_.row(thread) + query};
      context_.kernels.attend(job, split, scores_.row(thread), states + query * query_floats_);
    }
  }

  void merge(const Task& task, const float* states, float* totals) const {
    for (Index at = 0; at < task.tokens * group_ * query_floats_; at += query_floats_)
      context_.kernels.merge_softmax(states + at, padded_dim_, totals + at);
  }

  void finish(const Task& task, float* totals) const {
    for (Index query = 0; query < task.tokens * group_; ++query) {
      float* total = totals + query * query_floats_;
      if (is_quantized(kv_.value_type)) context_.kernels.hadamard(padded_dim_, total);  // undoes that of the values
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
  Index query_floats_;  // in one online softmax
  Index num_heads_;
  SharedPrefixes order_;
  Index group_;  // query heads in a task
  Buffer<Task> tasks_;
  Index task_queries_;  // at most
  Index state_floats_;  // for all the queries of a task
  Floats scaled_;
  Buffer<std::int8_t> codes_;
  Buffer<QueryScale> scales_;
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
         threads * queries * (padded_dim + Index{sizeof(QueryScale)}) + rows * heads * Index{sizeof(Task)} +
         SharedPrefixes::bytes_for(rows);
}

void attention(const Context& context, Tensor queries, const Floats& sinks, const Batch& batch, Index layer,
               Tensor out) {
  Attention(context, queries, sinks, batch, layer, out).run();
}

}  // namespace tarn::cpu

#include "ops/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tarn::cpu {
namespace {

// Queries that share a pass over the cache: enough to make its unpacking cheap, few enough to stay near the core.
constexpr Index kTaskQueries = 96;

// With fewer tasks than this for each thread, the chunks of one context are divided among threads too, as long as
// their unfinished results fit in a small buffer.
constexpr Index kTasksPerThread = 8;
constexpr Index kMaxChunkFloats = 4 * kMiB;

// Some tokens of one sequence, with query heads that share a KV head.
struct Task {
  const Batch::Run* run;
  Index first_row;
  Index tokens;
  Index first_head;
  Index window;

  Index first_position() const { return run->first_position + first_row - run->first_row; }
  Index first_chunk() const { return std::max<Index>(first_position() - window + 1, 0) / kChunkTokens; }
  Index chunks() const { return ceil_div(first_position() + tokens, kChunkTokens) - first_chunk(); }
};

class Attention {
 public:
  Attention(const Context& context, Tensor queries, const Floats& sinks, const Batch& batch, Index layer, Tensor out)
      : context_(context),
        kv_(batch.kv.of(layer)),
        sinks_(sinks.data()),
        queries_(queries),
        out_(out),
        width_(kv_.padded_head_dim()),
        heads_(queries.cols / kv_.head_dim),
        group_(group_for(batch)),
        task_tokens_(
            std::min(ceil_div(kTaskQueries, group_), std::ranges::max(batch.runs, {}, &Batch::Run::rows).rows)),
        state_floats_(task_tokens_ * group_ * (width_ + kSoftmaxExtra)),
        tasks_(list_tasks(batch)),
        scaled_(context.memory, context.threads, task_tokens_ * group_ * width_),
        quantized_(context.memory, context.threads, task_tokens_ * group_ * width_ / kQuantSpan),
        scores_(context.memory, context.threads, task_tokens_ * group_ * kBlockTokens) {}

  // Both ways compute the same chunks and merge them in the same order.
  void run() const {
    Index max_chunks = 0;
    for (const Task& task : tasks_.span()) max_chunks = std::max(max_chunks, task.chunks());
    const bool divide = context_.threads > 1 && max_chunks > 1 && tasks_.size() < kTasksPerThread * context_.threads &&
                        tasks_.size() * max_chunks * state_floats_ <= kMaxChunkFloats;
    divide ? run_by_chunks(max_chunks) : run_by_tasks();
  }

 private:
  // All the query heads of a KV head, unless that would leave threads with nothing to do.
  Index group_for(const Batch& batch) const {
    Index chunks = 0;
    for (const Batch::Run& run : batch.runs) {
      const Index keys = std::min(run.first_position + run.rows, kv_.window);
      chunks += ceil_div(run.rows, kTaskQueries) * ceil_div(keys, kChunkTokens);
    }
    const Index whole = heads_ / kv_.num_kv_heads;
    Index group = whole;
    while (group > 1 && (whole % group != 0 || chunks * heads_ / group < context_.threads)) --group;
    return group;
  }

  Buffer<Task> list_tasks(const Batch& batch) const {
    Index tiles = 0;
    for (const Batch::Run& run : batch.runs) tiles += ceil_div(run.rows, task_tokens_);
    Buffer<Task> tasks(context_.memory, heads_ / group_, tiles);
    Task* next = tasks.data();
    for (Index head = 0; head < heads_; head += group_) {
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
      context_.kernels.attend(job, task.first_chunk(), scores_.row(thread), total);
      for (Index chunk = 1; chunk < task.chunks(); ++chunk) {
        context_.kernels.attend(job, task.first_chunk() + chunk, scores_.row(thread), total + state_floats_);
        merge(task, total + state_floats_, total);
      }
      finish(task, total);
    });
  }

  void run_by_chunks(Index chunks) const {
    const Floats states(context_.memory, tasks_.size() * chunks, state_floats_);
    context_.parallel_for(states.rows(), [&](Index index, int thread) {
      const Task& task = tasks_.data()[index / chunks];
      if (index % chunks >= task.chunks()) return;
      context_.kernels.attend(prepare(task, thread), task.first_chunk() + index % chunks, scores_.row(thread),
                              states.row(index));
    });
    context_.parallel_for(tasks_.size(), [&](Index index, int /*thread*/) {
      const Task& task = tasks_.data()[index];
      float* total = states.row(index * chunks);
      for (Index chunk = 1; chunk < task.chunks(); ++chunk) merge(task, states.row(index * chunks + chunk), total);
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
      float* scaled = scaled_.row(thread) + query * width_;
      std::fill(std::transform(head, head + kv_.head_dim, scaled, [&](float x) { return x * scale; }), scaled + width_,
                0.0F);
    }
    if (is_quantized(kv_.key_type)) {
      context_.kernels.quantize_activations(scaled_.row(thread), count * width_, quantized_.row(thread));
    }
    const Index kv_head = task.first_head / (heads_ / kv_.num_kv_heads);
    return {.key_type = kv_.key_type,
            .value_type = kv_.value_type,
            .blocks = task.run->blocks_of(kv_),
            .keys_at = kv_.keys_at(kv_head),
            .values_at = kv_.values_at(kv_head),
            .queries = {count, width_, scaled_.row(thread), width_, quantized_.row(thread)},
            .first_position = task.first_position(),
            .queries_per_token = group_,
            .window = task.window};
  }

  void merge(const Task& task, const float* states, float* totals) const {
    for (Index query = 0; query < task.tokens * group_; ++query) {
      const Index at = query * (width_ + kSoftmaxExtra);
      context_.kernels.merge_softmax(states + at, width_, totals + at);
    }
  }

  void finish(const Task& task, const float* totals) const {
    for (Index query = 0; query < task.tokens * group_; ++query) {
      const float* total = totals + query * (width_ + kSoftmaxExtra);
      const float sink = sinks_ == nullptr ? -INFINITY : sinks_[task.first_head + query % group_];
      context_.kernels.finish_softmax(total, sink, width_, kv_.head_dim, head_of(out_, task, query));
    }
  }

  const Context& context_;
  LayerLayout kv_;
  const float* sinks_;
  Tensor queries_;
  Tensor out_;
  Index width_;
  Index heads_;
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
  const Index width = kv.padded_head_dim();
  const Index queries = std::min(kTaskQueries + group - 1, rows * group);
  const Index state = queries * (width + kSoftmaxExtra);
  const Index chunks =
      threads > 1 && context > kChunkTokens ? std::min(ceil_div(context, kChunkTokens), kMaxChunkFloats) : 0;
  const Index states =
      std::max(2 * state * threads, std::min(kTasksPerThread * threads * chunks * state, kMaxChunkFloats));
  return (states + threads * queries * (width + kBlockTokens)) * Index{sizeof(float)} +
         threads * queries * width / kQuantSpan * Index{sizeof(QuantizedBlock)} + rows * heads * Index{sizeof(Task)};
}

void attention(const Context& context, Tensor queries, const Floats& sinks, const Batch& batch, Index layer,
               Tensor out) {
  Attention(context, queries, sinks, batch, layer, out).run();
}

}  // namespace tarn::cpu

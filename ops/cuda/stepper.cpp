#include "ops/cuda/stepper.h"

namespace tarn::cuda {
namespace {

Index blocks_of(const Batch::Run& run) { return ceil_div(run.first_position + run.rows, kBlockTokens); }

// The rows, and then each sequence's block table, or both its tables if there are sliding-window layers.
Index input_bytes(const Batch& batch, Index rows) {
  Index blocks = 0;
  for (const Batch::Run& run : batch.runs) blocks += blocks_of(run) * (batch.kv.sliding_layers > 0 ? 2 : 1);
  return rows * Index{sizeof(Row)} + blocks * Index{sizeof(std::byte*)};
}

}  // namespace

Stepper::Stepper(Gpu& gpu, GraphOptions options, Index graph_bytes, Memory& memory)
    : gpu_(gpu), options_(std::move(options)), memory_(memory), graphs_(gpu) {
  memory.set_operation("graphs");
  if (options_.mode != GraphMode::kOff) graph_memory_.emplace(memory.cache(), graph_bytes);
}

void Stepper::step(const Batch& batch, FunctionRef<void(Index rows)> work) {
  bucket_ = bucket_for(batch);
  kv_ = batch.kv;
  const Index rows = bucket_ > 0 ? bucket_ : batch.rows();
  memory_.set_operation("inputs");
  const Buffer<std::byte> own_inputs(memory_.temporaries(), bucket_ > 0 ? 0 : 1, input_bytes(batch, rows));
  upload_inputs(batch, rows, (bucket_ > 0 ? graph_memory_->inputs() : own_inputs).data());
  try {
    run(batch, [&] { work(rows); });
  } catch (...) {
    execution_ = Execution::kEager;
    throw;
  }
  execution_ = Execution::kEager;
  // Nothing will be read back, and the host must not run ahead: progress, timing and Ctrl-C all go by it.
  if (batch.output_rows.empty()) gpu_.synchronize();
}

void Stepper::run(const Batch& batch, FunctionRef<void()> work) {
  const bool is_full_graph =
      options_.mode == GraphMode::kFull && std::ssize(batch.runs) == batch.rows() && !batch.output_rows.empty();
  // The first step of a kind warms up: it loads the kernels, and a kind that never comes again costs no capture.
  if (bucket_ == 0 || warmed_up_.insert(key_of(is_full_graph ? kWholeStep : 0)).second) {
    ++eager_steps_;
    return work();
  }
  execution_ = is_full_graph ? Execution::kFullGraph : Execution::kPiecewise;
  if (is_full_graph) {
    if (graphs_.launch(key_of(kWholeStep), work)) return;
    execution_ = Execution::kReplayed;
  }
  work();
}

void Stepper::graph_segment(Index key, FunctionRef<void()> work) {
  if (execution_ == Execution::kPiecewise) {
    graphs_.launch(key_of(key), work);
  } else if (execution_ != Execution::kReplayed) {
    work();
  }
}

GraphCounts Stepper::counts() const {
  return {graphs_.captures(), graphs_.replays(), eager_steps_, graph_memory_ ? graph_memory_->bytes() : 0};
}

Index Stepper::bucket_for(const Batch& batch) const {
  // An earlier result that is still held would shift every address.
  if (!graph_memory_ || !graph_memory_->is_unused()) return 0;
  const auto bucket = std::ranges::lower_bound(options_.buckets, batch.rows());
  return bucket == options_.buckets.end() || input_bytes(batch, *bucket) > kGraphInputBytes ? 0 : *bucket;
}

void Stepper::upload_inputs(const Batch& batch, Index rows, std::byte* to) {
  const Buffer<std::byte> staged(memory_.on_host(Pool::kTemporaries), 1, input_bytes(batch, rows));
  Row* host_rows = reinterpret_cast<Row*>(staged.data());
  std::fill_n(host_rows, rows, Row{nullptr, nullptr, 0, 0, 0, 1, 0});
  Index table_at = rows * Index{sizeof(Row)};
  const auto add_table = [&](std::byte* const* blocks, Index count) {
    std::copy_n(blocks, count, reinterpret_cast<std::byte**>(staged.data() + table_at));
    return reinterpret_cast<std::byte**>(to + std::exchange(table_at, table_at + count * Index{sizeof(std::byte*)}));
  };
  for (const Batch::Run& run : batch.runs) {
    std::byte** blocks = add_table(run.blocks, blocks_of(run));
    std::byte** sliding = batch.kv.sliding_layers > 0 ? add_table(run.sliding_blocks, blocks_of(run)) : nullptr;
    for (int i = 0; i < run.rows; ++i) {
      const auto position = static_cast<int>(run.first_position + i);
      host_rows[run.first_row + i] = {blocks,      sliding,   batch.tokens[run.first_row + i],
                                      position,    i,         static_cast<int>(run.rows),
                                      0,           run.state, run.next_state,
                                      run.adapters};
    }
  }
  for (Row* row = host_rows; const Index output : batch.output_rows) row++->output = static_cast<int>(output);
  gpu_.write(staged.span(), to);
  rows_ = reinterpret_cast<const Row*>(to);
}

}  // namespace tarn::cuda

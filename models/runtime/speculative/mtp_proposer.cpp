#include "models/runtime/speculative/mtp_proposer.h"

namespace tarn {
namespace {

Index bytes_of_hidden_state(const ModelConfig& config) { return config.hidden_size * Index{sizeof(float)}; }

}  // namespace

MtpProposer::MtpProposer(const MtpDecoder& mtp, const MtpCacheOptions& options, Memory& memory)
    : mtp_(mtp),
      memory_(memory),
      state_bytes_(bytes_of_hidden_state(mtp.config())),
      cache_(mtp.config().kv_layout(options.key_type, options.value_type),
             {.max_blocks = options.max_blocks, .max_sliding_parts = 0, .max_states = 0, .prefix_cache = false},
             memory) {
  batch_.kv = mtp.config().kv_layout(options.key_type, options.value_type);
}

Index MtpProposer::max_kv_bytes(const ModelConfig& config, const MtpCacheOptions& options) {
  const Index block_bytes = config.kv_layout(options.key_type, options.value_type).block_bytes();
  // Only a sequence that holds a block keeps a hidden state.
  const Index sequences = std::min(options.max_num_seqs, options.max_blocks);
  return std::min(options.max_blocks, kMaxBytes / block_bytes) * block_bytes +
         sequences * bytes_of_hidden_state(config);
}

void MtpProposer::dry_run(const MtpDecoder& mtp, const MtpCacheOptions& options, Index rows) {
  const Index width = mtp.config().hidden_size;
  const KvLayout layout = mtp.config().kv_layout(options.key_type, options.value_type);
  mtp.forward(dry_run_batch(layout, rows, 0), mtp.target_states(mtp.backend().temporary(rows, width)));

  const Index drafts = std::min(options.max_num_seqs, kMaxSpeculativeRows);
  const Floats states = mtp.backend().temporary(drafts, width);
  const Floats outputs = mtp.forward(dry_run_batch(layout, drafts, drafts), states);
  mtp.logits(outputs);
}

// Only keys and values are computed here, which is a small part of the layer.
void MtpProposer::observe(Tensor hidden, std::span<const VerifiedRun> runs) {
  start_batch();
  for (const VerifiedRun& verified : runs) add_new_rows(verified, hidden);
  if (batch_.rows() == 0) return;
  const Floats gathered = mtp_.backend().temporary(batch_.rows(), hidden.cols);
  gather_states(gathered);
  const Floats states = mtp_.target_states(gathered);
  mtp_.forward(batch_, states);
  for (Index i = 0; const Source& source : sources_) {
    const Batch::Run& run = batch_.runs[i++];
    memory_.device().copy(states.row(run.first_row + run.rows - 1), state_bytes_, source.context->last_state.data());
    cache_.commit(source.context->table, source.tokens);
  }
}

// Rows that the target has computed again have the same bits, and are left out.
void MtpProposer::add_new_rows(const VerifiedRun& verified, Tensor hidden) {
  const Batch::Run& run = verified.run;
  const Index end = std::min(run.first_position + verified.accepted_rows, std::ssize(verified.tokens) - 1);
  Context& context = contexts_[verified.id];
  if (context.end() < run.first_position) restart(context, run.first_position);
  const Index first = context.end();
  if (end <= first) return;
  // Sequences that share the target's blocks do not share these, so there may be too few.
  if (!grow(context, end - context.start)) return restart(context, end);
  if (context.last_state.size() == 0) context.last_state = Floats(memory_.cache(), 1, hidden.cols);
  add_run({&context, hidden.row(run.first_row + first - run.first_position),
           verified.tokens.subspan(context.start + 1, end - context.start), nullptr},
          end - first);
}

// The drafts advance together, by a token in each pass.
void MtpProposer::propose(std::span<Draft* const> drafts) {
  start_batch();
  for (Draft* draft : drafts) {
    const auto found = contexts_.find(draft->id());
    if (found == contexts_.end() || batch_.rows() == kMaxSpeculativeRows) continue;
    Context& context = found->second;
    if (context.table.tokens() > 0 && context.end() == std::ssize(draft->tokens()) - 1)
      add_draft_row(*draft, context, context.last_state.data());
  }
  const Floats states = mtp_.backend().temporary(batch_.rows(), mtp_.config().hidden_size);
  gather_states(states);
  while (batch_.rows() > 0) draft_one_token(Tensor(states).row_range(0, batch_.rows()));
}

// Leaves the next pass in `batch_` and `states`. Keys and values of draft tokens are never committed, so observe()
// overwrites them with those from the target's own states.
void MtpProposer::draft_one_token(Tensor states) {
  const Floats outputs = mtp_.forward(batch_, states);
  const Floats logits = mtp_.logits(outputs);
  const std::span<const float> values = mtp_.backend().read_back(logits);
  const Index vocab_size = mtp_.config().vocab_size;
  previous_sources_.swap(sources_);
  start_batch();
  for (Index row = 0; const Source& source : previous_sources_) {
    source.draft->add_sampled(values.subspan(row * vocab_size, vocab_size));
    add_draft_row(*source.draft, *source.context, outputs.row(row++));
  }
  gather_states(states);
}

// The row of the draft's last token, if it wants another.
void MtpProposer::add_draft_row(Draft& draft, Context& context, const float* state) {
  const std::span<const Token> tokens = draft.tokens().subspan(context.start + 1);
  if (!draft.wants_more() || !grow(context, std::ssize(tokens))) return;
  batch_.output_rows.push_back(batch_.rows());
  add_run({&context, state, tokens, &draft}, 1);
}

// Returns whether there were enough blocks.
bool MtpProposer::grow(Context& context, Index tokens) {
  if (ceil_div(tokens, kBlockTokens) - std::ssize(context.table.blocks()) > cache_.available_blocks()) return false;
  memory_.set_operation("cache_block");
  cache_.grow(context.table, tokens);
  return true;
}

void MtpProposer::restart(Context& context, Index start) {
  cache_.release(context.table);
  context = {.start = start};
}

void MtpProposer::start_batch() {
  batch_.clear_rows();
  sources_.clear();
}

// The last `rows` of the source's tokens.
void MtpProposer::add_run(const Source& source, Index rows) {
  const Index first = std::ssize(source.tokens) - rows;
  batch_.runs.push_back(source.context->table.run(batch_.rows(), rows, first, kAllAdapters));
  for (Index position = first; position < first + rows; ++position) {
    batch_.tokens.push_back(source.tokens[position]);
    batch_.positions.push_back(position);
  }
  sources_.push_back(source);
}

void MtpProposer::gather_states(Tensor out) const {
  for (Index i = 0; const Batch::Run& run : batch_.runs)
    memory_.device().copy(sources_[i++].states, run.rows * state_bytes_, out.row(run.first_row));
}

void MtpProposer::release(RequestId id) {
  const auto found = contexts_.find(id);
  if (found == contexts_.end()) return;
  cache_.release(found->second.table);
  contexts_.erase(found);
}

Index MtpProposer::kv_bytes() const {
  Index bytes = cache_.bytes();
  for (const auto& [id, context] : contexts_) bytes += context.last_state.size() * Index{sizeof(float)};
  return bytes;
}

}  // namespace tarn

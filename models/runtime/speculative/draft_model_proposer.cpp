#include "models/runtime/speculative/draft_model_proposer.h"

#include "core/strings.h"

namespace tarn {

DraftModelProposer::DraftModelProposer(const Decoder& decoder, const DraftModelOptions& options, Memory& memory)
    : decoder_(decoder), options_(options), memory_(memory), cache_(options.layout, options.cache, memory) {
  batch_.kv = options.layout;
}

Index DraftModelProposer::Cached::usable(std::span<const Token> tokens) const {
  if (table.tokens() == std::ssize(tokens)) return table.tokens();  // the target's step failed, and is being repeated
  return table.tokens() + common_prefix(uncommitted, tokens.first(tokens.size() - 1).subspan(table.tokens()));
}

Index DraftModelProposer::backlog(const Draft& draft) const {
  const std::span<const Token> tokens = draft.tokens();
  const auto found = sequences_.find(draft.id());
  if (found != sequences_.end()) return std::ssize(tokens) - found->second.usable(tokens);
  return std::ssize(tokens) - cache_.find(tokens.first(tokens.size() - 1), kAllAdapters).tokens;
}

// Keeps the accepted part of the last draft, or starts from the prefix cache. Null if there is no room for it.
DraftModelProposer::Cached* DraftModelProposer::resume(const Draft& draft) {
  const std::span<const Token> tokens = draft.tokens();
  if (const auto found = sequences_.find(draft.id()); found != sequences_.end()) {
    Cached& cached = found->second;
    if (const Index usable = cached.usable(tokens); usable > cached.table.tokens())
      commit(cached, tokens.first(usable));
    cached.uncommitted.clear();
    return &cached;
  }
  const std::span<const Token> prefix = tokens.first(tokens.size() - 1);
  const Index blocks = ceil_div(std::ssize(tokens), kBlockTokens) - cache_.find(prefix, kAllAdapters).blocks_in_use;
  if (std::ssize(sequences_) == options_.max_sequences || blocks > cache_.available_blocks()) return nullptr;
  Cached& cached = sequences_[draft.id()];
  try {
    memory_.set_operation("cache_block");
    cache_.reuse(cached.table, prefix, kAllAdapters);
  } catch (...) {
    release(draft.id());
    throw;
  }
  return &cached;
}

// Adds the tokens that have not been computed to the batch. Returns false if there are none, or no room for them.
bool DraftModelProposer::add_run(Cached& cached, std::span<const Token> tokens) {
  BlockTable& table = cached.table;
  const Index first = table.tokens() + std::ssize(cached.uncommitted);
  const Index end = std::ssize(tokens);
  if (first == end || batch_.rows() + end - first > options_.max_step_rows) return false;
  if (ceil_div(end, kBlockTokens) - std::ssize(table.blocks()) > cache_.available_blocks()) return false;
  memory_.set_operation("cache_block");
  cache_.grow(table, end);
  batch_.runs.push_back(table.run(batch_.rows(), end - first, first, kAllAdapters));
  for (Index position = first; position < end; ++position) {
    // The target may have more padding in its embedding table.
    batch_.tokens.push_back(std::min(tokens[position], static_cast<Token>(decoder_.config().vocab_size - 1)));
    batch_.positions.push_back(position);
  }
  return true;
}

void DraftModelProposer::commit(Cached& cached, std::span<const Token> tokens) {
  cache_.commit(cached.table, tokens);
  cache_.advance_state(cached.table);
}

void DraftModelProposer::catch_up(const Draft& draft) {
  Cached* cached = resume(draft);
  if (cached == nullptr) return;
  const Index rows = std::min(options_.max_step_rows, cache_.max_step_tokens(cached->table));
  const std::span<const Token> tokens =
      draft.tokens().first(std::min(cached->table.tokens() + rows, std::ssize(draft.tokens()) - 1));
  batch_.clear_rows();
  if (!add_run(*cached, tokens)) return;
  decoder_.forward(batch_, [](Index /*layer*/) {});
  commit(*cached, tokens);
}

void DraftModelProposer::propose(std::span<Draft* const> drafts) {
  std::vector<Draft*> active;
  for (Draft* draft : drafts) {
    if (resume(*draft) != nullptr) active.push_back(draft);
  }
  for (bool is_first = true; !active.empty(); is_first = false) draft_one_token(active, is_first);
}

// One forward pass for all the drafts that go on. The others are removed.
void DraftModelProposer::draft_one_token(std::vector<Draft*>& drafts, bool is_first) {
  batch_.clear_rows();
  for (Draft* draft : std::exchange(drafts, {})) {
    if (!draft->wants_more() || !add_run(sequences_.at(draft->id()), draft->tokens())) continue;
    batch_.output_rows.push_back(batch_.rows() - 1);
    drafts.push_back(draft);
  }
  if (drafts.empty()) return;

  const Floats hidden = decoder_.forward(batch_, [](Index /*layer*/) {});
  const Floats logits = decoder_.logits(Tensor(hidden).row_range(0, std::ssize(drafts)));
  const std::span<const float> values = decoder_.backend().read_back(logits);
  const Index vocab_size = decoder_.config().vocab_size;
  for (Index row = 0; Draft * draft : drafts) {
    Cached& cached = sequences_.at(draft->id());
    // A recurrent state stays at the sequence's own last token, so each pass computes the whole draft again.
    if (is_first) {
      commit(cached, draft->tokens());
    } else if (cache_.state_bytes() == 0) {
      cached.uncommitted.push_back(draft->tokens().back());
    }
    draft->add_sampled(values.subspan(row++ * vocab_size, vocab_size));
  }
}

void DraftModelProposer::release(RequestId id) {
  const auto found = sequences_.find(id);
  if (found == sequences_.end()) return;
  cache_.release(found->second.table);
  sequences_.erase(found);
}

}  // namespace tarn

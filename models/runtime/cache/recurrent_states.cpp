#include "models/runtime/cache/recurrent_states.h"

#include "core/strings.h"

namespace tarn {
namespace {

// A chat template may render this many of a prompt's last tokens differently once the answer follows them.
constexpr Index kUnstablePromptTokens = 16;

}  // namespace

void RecurrentStates::trim_to_usable(PrefixPath& path) const {
  while (is_enabled() && !path.empty() && (path.back().tokens < kBlockTokens || !path.back().block->checkpoint))
    path.pop_back();
}

bool RecurrentStates::can_resume_at(const BlockTable& table, Index tokens) const {
  if (!is_enabled() || tokens == 0) return true;
  if (tokens == table.recurrent_.tokens || tokens == table.recurrent_.previous_tokens) return true;
  return tokens % kBlockTokens == 0 && table.handles_[tokens / kBlockTokens - 1]->checkpoint;
}

void RecurrentStates::acquire(BlockTable& table) {
  BlockTable::Recurrent& own = table.recurrent_;
  own.previous_tokens = 0;
  own.requested_checkpoint = 0;  // whoever still waits asks again
  for (size_t i = 0; is_enabled() && i < own.buffers.size(); ++i) {
    if (own.buffers[i] == nullptr) own.buffers[i] = reinterpret_cast<float*>(parts_.acquire(own.slots[i]));
  }
}

void RecurrentStates::release(BlockTable& table) {
  for (PartStore::Slot& slot : table.recurrent_.slots) {
    if (slot) parts_.release(slot, false);
  }
}

void RecurrentStates::resume(BlockTable& table) {
  if (!is_enabled() || table.tokens_ == 0) return;
  table.handles_.back()->is_branch_point = true;
  load_checkpoint(table, table.tokens_);
}

void RecurrentStates::roll_back(BlockTable& table, Index tokens) {
  BlockTable::Recurrent& own = table.recurrent_;
  if (!is_enabled() || tokens == own.tokens) return;
  if (tokens == own.previous_tokens) {
    std::swap(own.buffers[0], own.buffers[1]);
  } else if (tokens > 0) {  // the state is not read at position zero
    load_checkpoint(table, tokens);
  }
  own.tokens = tokens;
  own.previous_tokens = 0;
  own.requested_checkpoint = 0;  // whoever still waits asks again
  if (own.latest_checkpoint >= tokens / kBlockTokens) own.latest_checkpoint.reset();
}

void RecurrentStates::advance(BlockTable& table) {
  BlockTable::Recurrent& own = table.recurrent_;
  std::swap(own.buffers[0], own.buffers[1]);
  own.previous_tokens = std::exchange(own.tokens, table.tokens_);
  if (saves_checkpoints_ && table.tokens_ % kBlockTokens == 0) save_checkpoint(table);
}

void RecurrentStates::save_checkpoint(BlockTable& table) {
  const Index index = table.tokens_ / kBlockTokens - 1;
  KvBlock& block = *table.handles_[index];
  block.is_branch_point = block.is_branch_point || contains(wanted_checkpoints(table), table.tokens_);
  if (block.checkpoint) return;
  const std::optional<Index> replaced = std::exchange(table.recurrent_.latest_checkpoint, index);
  if (replaced && !table.handles_[*replaced]->is_branch_point) parts_.drop(table.handles_[*replaced]->checkpoint);
  // Later requests are likelier to start where this one did than from its own checkpoints, so that is evicted last.
  const Index start = table.branch_points_.reused / kBlockTokens;
  if (start > 0 && table.handles_[start - 1]->checkpoint) parts_.peek(table.handles_[start - 1]->checkpoint);
  device_.copy(table.state(), state_bytes(), parts_.acquire(block.checkpoint));
  parts_.release(block.checkpoint, true);
}

void RecurrentStates::load_checkpoint(BlockTable& table, Index tokens) {
  const std::byte* checkpoint = parts_.peek(table.handles_[tokens / kBlockTokens - 1]->checkpoint);
  acquire(table);
  device_.copy(checkpoint, state_bytes(), table.state());
  table.recurrent_.tokens = tokens;
}

// As numbers of tokens.
std::array<Index, 5> RecurrentStates::wanted_checkpoints(const BlockTable& table) {
  const auto [reused, matched, prompt] = table.branch_points_;
  std::array wanted = {reused, matched, prompt - kUnstablePromptTokens, prompt, table.recurrent_.requested_checkpoint};
  for (Index& tokens : wanted) tokens = tokens / kBlockTokens * kBlockTokens;
  return wanted;
}

// Of several requests, the nearest is kept. Those who wait for the others ask again.
void RecurrentStates::request_checkpoint(BlockTable& table, Index tokens) {
  Index& requested = table.recurrent_.requested_checkpoint;
  if (requested <= table.tokens_ || tokens < requested) requested = tokens;
}

Index RecurrentStates::tokens_to_next_checkpoint(const BlockTable& table) const {
  Index nearest = kUnlimited;
  if (!saves_checkpoints_) return nearest;
  for (const Index tokens : wanted_checkpoints(table)) {
    if (tokens > table.tokens_) nearest = std::min(nearest, tokens - table.tokens_);
  }
  return nearest;
}

void RecurrentStates::insert_checkpoint(KvBlock& block, const std::byte* bytes) {
  parts_.insert(block.checkpoint, bytes, device_);
  block.is_branch_point = true;
}

void RecurrentStates::drop_checkpoint(KvBlock& block) {
  parts_.drop(block.checkpoint);
  block.is_branch_point = false;
}

}  // namespace tarn

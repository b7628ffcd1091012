#include "models/runtime/cache/kv_cache.h"

#include <algorithm>

#include "core/strings.h"

namespace tarn {
namespace {

// The cache grows for the sake of old prefixes only while they hold fewer tokens than this.
constexpr Index kIdleTokens = 8192;

// A chat template may render this many of a prompt's last tokens differently once the answer follows them.
constexpr Index kUnsettledTokens = 16;

std::span<const Token> block_of(std::span<const Token> tokens, Index block) {
  const Index first = block * kBlockTokens;
  return tokens.subspan(first, std::min(kBlockTokens, std::ssize(tokens) - first));
}

}  // namespace

KvCache::KvCache(const KvLayout& layout, const EngineOptions& options, Memory& memory)
    : block_bytes_(layout.block_bytes()),
      window_(layout.window),
      max_blocks_(options.max_blocks()),
      keeps_prefixes_(options.prefix_cache),
      memory_(memory),
      windows_(layout.sliding_bytes(), options.max_sliding_parts(layout), memory.cache()),
      states_(layout.state_bytes, options.max_states(layout), memory.cache()) {}

bool KvCache::ByContent::less(Content a, Content b) {
  if (a.before != b.before) return std::less()(a.before, b.before);
  if (a.adapters != b.adapters) return a.adapters < b.adapters;
  return std::ranges::lexicographical_compare(a.tokens, b.tokens);
}

std::vector<KvCache::Step> KvCache::path_of(std::span<const Token> tokens, AdapterSet adapters) const {
  std::vector<Step> path;
  for (const Block* before = nullptr; std::ssize(path) * kBlockTokens < std::ssize(tokens);) {
    // In sorted order, the longest match is a neighbour.
    const Content wanted = {before, adapters, block_of(tokens, std::ssize(path))};
    const auto after = known_.lower_bound(wanted);
    Step best = {{}, 0};
    for (const auto neighbour : {after == known_.begin() ? known_.end() : std::prev(after), after}) {
      if (neighbour == known_.end() || (*neighbour)->before != before || (*neighbour)->adapters != adapters) continue;
      const Index common = common_prefix((*neighbour)->tokens, wanted.tokens);
      if (common > best.tokens) best = {*neighbour, common};
    }
    if (best.tokens > 0) path.push_back(best);
    if (best.tokens < kBlockTokens) break;
    before = &*best.block;
  }
  return path;
}

// As far as the last block whose state, or whole window, is there.
std::vector<KvCache::Step> KvCache::usable_part(std::vector<Step> path) const {
  while (state_bytes() > 0 && !path.empty() && (path.back().tokens < kBlockTokens || !path.back().block->state))
    path.pop_back();
  if (sliding_bytes() == 0) return path;
  Index usable = 0;
  for (Index i = 0, last_missing = -1; i < std::ssize(path); ++i) {
    if (!path[i].block->sliding) last_missing = i;
    if (last_missing < std::min(oldest_block(i * kBlockTokens + path[i].tokens), i)) usable = i + 1;
  }
  path.resize(usable);
  return path;
}

KvCache::Match KvCache::find(std::span<const Token> tokens, AdapterSet adapters) const {
  Match match;
  for (const Step& step : usable_part(path_of(tokens, adapters))) {
    match.tokens += step.tokens;
    if (step.tokens == kBlockTokens && step.block->users > 0) ++match.blocks_in_use;
  }
  return match;
}

void KvCache::reuse(BlockTable& table, std::span<const Token> tokens, AdapterSet adapters) {
  const auto length_of = [](const std::vector<Step>& path) {
    return path.empty() ? 0 : (std::ssize(path) - 1) * kBlockTokens + path.back().tokens;
  };
  const std::vector<Step> known = path_of(tokens, adapters);
  const std::vector<Step> path = usable_part(known);
  table.adapters_ = adapters;
  table.branch_points_ = {length_of(path), length_of(known), std::ssize(tokens)};
  for (Index i = 0; const Step step : path) {
    const bool can_continue = step.block->users == 0 && step.tokens == std::ssize(step.block->tokens);
    if (step.tokens == kBlockTokens || can_continue) {
      hold(step.block);
      table.handles_.push_back(step.block);
      table.bytes_.push_back(step.block->bytes.data());
      table.sliding_.push_back(nullptr);
      if (i >= oldest_block(length_of(path))) hold_sliding(table, i);
    } else {
      continue_from(table, step);
    }
    table.tokens_ += step.tokens;
    ++i;
  }
  if (state_bytes() == 0 || path.empty()) return;
  path.back().block->is_state_wanted = true;
  const std::byte* state = states_.peek(path.back().block->state);
  hold_states(table);
  device().copy(state, state_bytes(), table.state());
}

// With a copy of a block. Taking one may take that very block, or its sliding part.
void KvCache::continue_from(BlockTable& table, Step step) {
  if (step.block->users == 0) idle_.splice(idle_.end(), idle_, step.block);
  const std::byte* sliding = step.block->sliding ? windows_.peek(step.block->sliding) : nullptr;
  grow(table, table.tokens_ + step.tokens);
  if (table.bytes_.back() != step.block->bytes.data())
    device().copy(step.block->bytes.data(), block_bytes_, table.bytes_.back());
  if (table.sliding_.back() != sliding) device().copy(sliding, sliding_bytes(), table.sliding_.back());
}

void KvCache::grow(BlockTable& table, Index tokens) {
  while (std::ssize(table.handles_) * kBlockTokens < tokens) {
    table.handles_.push_back(take());
    table.bytes_.push_back(table.handles_.back()->bytes.data());
    table.sliding_.push_back(nullptr);
  }
  for (Index i = table.tokens_ / kBlockTokens; i < std::ssize(table.handles_); ++i) hold_sliding(table, i);
  hold_states(table);
}

void KvCache::reserve(Index tokens) {
  while (blocks() * kBlockTokens < tokens) free_.push_back({Buffer<std::byte>(memory_.cache(), 1, block_bytes_)});
}

void KvCache::commit(BlockTable& table, std::span<const Token> tokens) {
  const Index first = std::exchange(table.tokens_, std::ssize(tokens)) / kBlockTokens;
  for (Index i = first; keeps_prefixes_ && i * kBlockTokens < std::ssize(tokens); ++i) {
    const Handle block = table.handles_[i];
    forget(block);
    const Content content = {i == 0 ? nullptr : &*table.handles_[i - 1], table.adapters_, block_of(tokens, i)};
    const auto twin = std::ssize(content.tokens) == kBlockTokens ? known_.find(content) : known_.end();
    if (twin != known_.end()) {
      swap_for_twin(table, i, *twin);
    } else {
      block->before = content.before;
      block->adapters = content.adapters;
      block->tokens.assign(content.tokens.begin(), content.tokens.end());
      block->entry = known_.insert(block);
    }
  }
  slide(table);
}

// It has the same bits, and whatever continues either must be found from one.
void KvCache::swap_for_twin(BlockTable& table, Index index, Handle twin) {
  Handle& block = table.handles_[index];
  if (block->sliding && !twin->sliding) {
    PartStore::move(block->sliding, twin->sliding);
  } else {
    let_go_sliding(table, index, false);
  }
  hold(twin);
  let_go(std::exchange(block, twin));
  table.bytes_[index] = twin->bytes.data();
  hold_sliding(table, index);
}

// Each window is kept with one block to spare, since a text's last tokens often change when it is continued.
void KvCache::slide(BlockTable& table) {
  if (sliding_bytes() == 0) return;
  const Index end = oldest_block(table.tokens_ - kBlockTokens);
  Index first = end;
  while (first > 0 && table.sliding_[first - 1] != nullptr) --first;
  for (Index i = first; i < end; ++i) {
    let_go_sliding(table, i, std::ranges::any_of(table.branch_points_, [&](Index parting) {
                     return i >= oldest_block(parting - kBlockTokens) && i * kBlockTokens < parting;
                   }));
  }
}

void KvCache::hold_sliding(BlockTable& table, Index index) {
  if (sliding_bytes() > 0 && table.sliding_[index] == nullptr)
    table.sliding_[index] = windows_.hold(table.handles_[index]->sliding);
}

void KvCache::let_go_sliding(BlockTable& table, Index index, bool is_worth_keeping) {
  Block& block = *table.handles_[index];
  if (std::exchange(table.sliding_[index], nullptr) != nullptr)
    windows_.let_go(block.sliding, is_worth_keeping && block.entry.has_value());
}

void KvCache::discard_sliding(BlockTable& table, Index blocks) {
  for (Index i = 0; i < blocks; ++i) let_go_sliding(table, i, false);
}

void KvCache::hold_states(BlockTable& table) {
  for (size_t i = 0; state_bytes() > 0 && i < table.states_.size(); ++i) {
    if (table.states_[i] == nullptr) table.states_[i] = reinterpret_cast<float*>(states_.hold(table.state_slots_[i]));
  }
}

// As numbers of tokens.
std::array<Index, 5> KvCache::wanted_states(const BlockTable& table) {
  const auto [start, known, prompt] = table.branch_points_;
  std::array wanted = {start, known, prompt - kUnsettledTokens, prompt, table.awaited_};
  for (Index& tokens : wanted) tokens = tokens / kBlockTokens * kBlockTokens;
  return wanted;
}

void KvCache::await(BlockTable& table, Index tokens) {
  if (table.awaited_ <= table.tokens_ || tokens < table.awaited_) table.awaited_ = tokens;
}

Index KvCache::longest_run(const BlockTable& table) const {
  Index longest = kUnlimited;
  if (state_bytes() == 0 || !keeps_prefixes_) return longest;
  for (const Index tokens : wanted_states(table)) {
    if (tokens > table.tokens_) longest = std::min(longest, tokens - table.tokens_);
  }
  return longest;
}

void KvCache::advance_state(BlockTable& table) {
  std::swap(table.states_[0], table.states_[1]);
  if (state_bytes() == 0 || !keeps_prefixes_ || table.tokens_ % kBlockTokens != 0) return;
  const Index index = table.tokens_ / kBlockTokens - 1;
  Block& block = *table.handles_[index];
  block.is_state_wanted = block.is_state_wanted || contains(wanted_states(table), table.tokens_);
  if (block.state) return;
  const std::optional<Index> passed = std::exchange(table.passed_block_, index);
  if (passed && !table.handles_[*passed]->is_state_wanted) states_.drop(table.handles_[*passed]->state);
  // Later requests are likelier to start where this one did than from any state of its own.
  const Index start = table.branch_points_[0] / kBlockTokens;
  if (start > 0 && table.handles_[start - 1]->state) states_.peek(table.handles_[start - 1]->state);
  std::byte* copy = states_.hold(block.state);
  device().copy(table.state(), state_bytes(), copy);
  states_.let_go(block.state, true);
}

void KvCache::release(BlockTable& table) {
  for (PartStore::Slot& slot : table.state_slots_) {
    if (slot) states_.let_go(slot, false);
  }
  for (Index i = 0; i < std::ssize(table.handles_); ++i) let_go_sliding(table, i, true);
  std::for_each(table.handles_.rbegin(), table.handles_.rend(), [&](Handle block) { let_go(block); });
  table = {};
}

void KvCache::trim() {
  if (!in_use_.empty() || !idle_.empty()) return;
  windows_.clear();
  states_.clear();
  free_.clear();
}

KvCache::Handle KvCache::take() {
  const bool may_grow = blocks() < max_blocks_ && std::ssize(idle_) * kBlockTokens < kIdleTokens;
  if (free_.empty() && !may_grow && !idle_.empty()) {
    forget(idle_.begin());
    free_.splice(free_.end(), idle_, idle_.begin());
  }
  if (free_.empty()) free_.push_back({Buffer<std::byte>(memory_.cache(), 1, block_bytes_)});
  in_use_.splice(in_use_.end(), free_, std::prev(free_.end()));
  in_use_.back().users = 1;
  return std::prev(in_use_.end());
}

void KvCache::hold(Handle block) {
  if (block->users++ == 0) in_use_.splice(in_use_.end(), idle_, block);
}

void KvCache::let_go(Handle block) {
  Blocks& home = block->entry ? idle_ : free_;
  if (--block->users == 0) home.splice(home.end(), in_use_, block);
}

void KvCache::forget(Handle block) {
  states_.drop(block->state);
  block->is_state_wanted = false;
  if (block->entry) known_.erase(*std::exchange(block->entry, std::nullopt));
}

}  // namespace tarn

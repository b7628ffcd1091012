#include "models/runtime/cache/disk_cache.h"

#include <algorithm>

#include "core/hash/digest.h"
#include "core/log.h"
#include "core/units.h"

namespace tarn {
namespace {

constexpr Index kMaxQueuedTokens = Index{1} << 19;

// A cryptographic hash, so that no prompt can be made to have the key of another.
template <class T>
std::string key_after(std::string_view key, std::span<T> values) {
  const std::string_view bytes = {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
  return Digest().add(key).add(bytes).hex().substr(0, CacheFolder::kKeyDigits);
}

std::string key_of_part(std::span<const std::string> block_keys, BlockPart part) {
  return key_after(block_keys[part.block], std::span(&part.kind, 1));
}

Index largest_part(const KvCache& cache) {
  return std::max({cache.block_bytes(), cache.sliding_bytes(), cache.state_bytes()});
}

}  // namespace

Index DiskCache::buffer_bytes(const KvLayout& layout) {
  return 2 * std::max({layout.block_bytes(), layout.sliding_bytes(), layout.state_bytes});
}

DiskCache::DiskCache(DiskCacheOptions options, Checksum identity, KvCache& cache, Memory& memory,
                     std::function<void()> wake)
    : folder_(std::move(options)),
      identity_(identity),
      cache_(cache),
      wake_(std::move(wake)),
      read_buffer_(memory.on_host(Pool::kCache), 1, largest_part(cache)),
      write_buffer_(memory.on_host(Pool::kCache), 1, largest_part(cache)),
      writer_([this] { run_writer(); }) {}

DiskCache::~DiskCache() {
  folder_.interrupt();
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

// One for each full block.
std::vector<std::string> DiskCache::block_keys(std::span<const Token> tokens, AdapterSet adapters) const {
  const std::string root = fmt::format("{:x} {:x}", identity_.value(), adapters);
  std::vector<std::string> keys;
  keys.reserve(tokens.size() / kBlockTokens);
  for (Index i = 0; i < std::ssize(tokens) / kBlockTokens; ++i)
    keys.push_back(key_after(i == 0 ? root : keys.back(), tokens_of_block(tokens, i)));
  return keys;
}

// Besides the blocks themselves.
std::vector<BlockPart> DiskCache::parts_to_resume_after(Index blocks) const {
  std::vector<BlockPart> parts;
  if (cache_.state_bytes() > 0) parts.push_back({BlockPart::Kind::kCheckpoint, blocks - 1});
  const Index first = std::min(cache_.first_window_block(blocks * kBlockTokens), blocks - 1);
  for (Index i = first; cache_.sliding_bytes() > 0 && i < blocks; ++i)
    parts.push_back({BlockPart::Kind::kSlidingWindow, i});
  return parts;
}

std::vector<BlockPart> DiskCache::parts_of_prefix(Index blocks) const {
  std::vector<BlockPart> parts(blocks);
  for (Index i = 0; i < blocks; ++i) parts[i] = {BlockPart::Kind::kFullAttention, i};
  for (const BlockPart part : parts_to_resume_after(blocks)) parts.push_back(part);
  return parts;
}

DiskCache::Restoration DiskCache::find(std::span<const Token> tokens, AdapterSet adapters) const {
  const Index usable = cache_.find(tokens, adapters).tokens / kBlockTokens;
  if (usable == std::ssize(tokens) / kBlockTokens) return {};
  std::vector<std::string> keys = block_keys(tokens, adapters);
  const std::vector<BlockPart> cached = cache_.cached_parts(tokens, adapters);
  const auto is_there = [&](BlockPart part) {
    return std::binary_search(cached.begin(), cached.end(), part) || folder_.contains(key_of_part(keys, part));
  };

  Index blocks = usable;
  while (blocks < std::ssize(keys) && is_there({BlockPart::Kind::kFullAttention, blocks})) ++blocks;
  while (blocks > usable && !std::ranges::all_of(parts_to_resume_after(blocks), is_there)) --blocks;
  if (blocks == usable) return {};

  // From the first block on, since those in the KV cache may be evicted in the meantime.
  return {std::move(keys), parts_of_prefix(blocks), blocks * kBlockTokens};
}

bool DiskCache::restore(Restoration& restoration, std::span<const Token> tokens, AdapterSet adapters, double seconds) {
  const Stopwatch stopwatch;
  bool has_begun = false;
  bool is_out_of_time = false;
  const auto read = [&](BlockPart part) -> const std::byte* {
    is_out_of_time = std::exchange(has_begun, true) && stopwatch.seconds() >= seconds;
    const std::span<std::byte> bytes = read_buffer_.span().first(cache_.part_bytes(part.kind));
    if (is_out_of_time || !folder_.read(key_of_part(restoration.block_keys, part), bytes)) return nullptr;
    if (part.kind == BlockPart::Kind::kFullAttention) tokens_read_ += kBlockTokens;
    return read_buffer_.data();
  };
  std::vector<BlockPart>& parts = restoration.parts;
  try {
    const Index done = cache_.insert(tokens, adapters, parts, read);
    parts.erase(parts.begin(), parts.begin() + done);
  } catch (const std::bad_alloc&) {
    return true;  // the engine computes the rest, once there is room
  }
  return !is_out_of_time;
}

void DiskCache::save(std::vector<Token> tokens, AdapterSet adapters) {
  if (std::ssize(tokens) < kBlockTokens) return;
  tokens.shrink_to_fit();
  const std::scoped_lock lock(mutex_);
  queue_.push_back({std::move(tokens), adapters});
  queued_tokens_ += std::ssize(queue_.back().tokens);
  for (; queued_tokens_ > kMaxQueuedTokens && queue_.size() > 1; queue_.pop_front())
    queued_tokens_ -= std::ssize(queue_.front().tokens);
  changed_.notify_all();
}

void DiskCache::feed_writer() {
  if (!writer_is_waiting_) return;
  const std::scoped_lock lock(mutex_);
  (*work_for_engine_)();
  writer_is_waiting_ = false;
  changed_.notify_all();
}

void DiskCache::flush() {
  while (!flush_for(/*seconds=*/1)) {
  }
}

bool DiskCache::flush_for(double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  const auto is_done = [&] { return queue_.empty() && !is_writing_; };
  for (; std::chrono::steady_clock::now() < deadline; feed_writer()) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [&] { return writer_is_waiting_ || is_done(); });
    if (is_done()) return true;
  }
  return false;
}

void DiskCache::run_writer() {
  std::string last_failure;  // a full disk fails every write, and one warning is enough
  const auto attempt = [&](FunctionRef<void()> work) {
    try {
      work();
    } catch (const std::exception& failure) {
      if (std::exchange(last_failure, failure.what()) != failure.what())
        log::warn("{}; until that is mended, new prompts are cached only in memory", failure.what());
    }
  };
  attempt([&] { folder_.enforce_limit(); });
  while (const std::optional<Prefix> prefix = next_prefix()) attempt([&] { write(*prefix); });
}

// Waits for one. Nothing means that the writer is to stop.
std::optional<DiskCache::Prefix> DiskCache::next_prefix() {
  std::unique_lock lock(mutex_);
  is_writing_ = false;
  changed_.notify_all();
  changed_.wait(lock, [&] { return is_stopping_ || !queue_.empty(); });
  if (is_stopping_) return {};
  is_writing_ = true;
  std::optional<Prefix> prefix = std::move(queue_.front());
  queue_.pop_front();
  queued_tokens_ -= std::ssize(prefix->tokens);
  return prefix;
}

void DiskCache::write(const Prefix& prefix) {
  std::vector<BlockPart> parts;
  if (!on_engine_thread([&] { parts = cache_.cached_parts(prefix.tokens, prefix.adapters); })) return;
  const std::vector<std::string> keys = block_keys(prefix.tokens, prefix.adapters);
  // A block is of no use without those before it, so it counts as older than they are, and is evicted first.
  const CacheFolder::Time now = std::chrono::system_clock::now();
  const auto last_use = [&](BlockPart part) { return now - std::chrono::nanoseconds(part.block); };

  // Those on disk are touched first, so that none is evicted for a later one. All after a missing one are written anew:
  // reading stops at the first damaged file, and a power failure damages many.
  std::vector<BlockPart> missing;
  for (const BlockPart part : parts_that_fit(std::move(parts))) {
    if (!missing.empty() || !folder_.touch(key_of_part(keys, part), last_use(part))) missing.push_back(part);
  }
  for (const BlockPart part : missing) {
    const bool is_block = part.kind == BlockPart::Kind::kFullAttention;
    bool is_cached = false;
    const auto copy = [&] { is_cached = cache_.read(prefix.tokens, prefix.adapters, part, write_buffer_.data()); };
    if (!on_engine_thread(copy) || (is_block && !is_cached)) return;
    if (!is_cached) continue;
    folder_.write(key_of_part(keys, part), write_buffer_.span().first(cache_.part_bytes(part.kind)), last_use(part));
    if (is_block) tokens_written_ += kBlockTokens;
  }
}

// All of them, or else the longest prefix that fits the folder and that a sequence can resume from.
std::vector<BlockPart> DiskCache::parts_that_fit(std::vector<BlockPart> cached) const {
  const auto bytes_of = [&](const std::vector<BlockPart>& parts) {
    Index bytes = 0;
    for (const BlockPart part : parts) bytes += CacheFolder::disk_bytes(cache_.part_bytes(part.kind));
    return bytes;
  };
  if (bytes_of(cached) <= folder_.capacity()) return cached;
  const auto is_cached = [&](BlockPart part) { return std::binary_search(cached.begin(), cached.end(), part); };
  for (Index blocks = cached.back().block + 1; blocks > 0; --blocks) {
    const std::vector<BlockPart> others = parts_to_resume_after(blocks);
    const Index bytes = blocks * CacheFolder::disk_bytes(cache_.block_bytes()) + bytes_of(others);
    if (bytes <= folder_.capacity() && std::ranges::all_of(others, is_cached)) return parts_of_prefix(blocks);
  }
  return {};
}

// Waits until feed_writer() has done it. Returns false if the writer is to stop instead.
bool DiskCache::on_engine_thread(FunctionRef<void()> work) {
  std::unique_lock lock(mutex_);
  work_for_engine_ = &work;
  writer_is_waiting_ = true;
  changed_.notify_all();
  lock.unlock();
  wake_();
  lock.lock();
  changed_.wait(lock, [&] { return is_stopping_ || !writer_is_waiting_; });
  return !is_stopping_;
}

}  // namespace tarn

#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "core/hash/checksum.h"
#include "models/runtime/cache/cache_folder.h"
#include "models/runtime/cache/kv_cache.h"

namespace tarn {

struct DiskCacheCounts {
  Index bytes = 0;
  Index tokens_read = 0;
  Index tokens_written = 0;
};

// The prefix cache's second tier. Each part of a full block is a file, whose key is a hash of all the tokens up to the
// block's end. So prompts share files as they share blocks, and nothing is read until a prompt asks for it.
//
// A thread of its own writes the files. The KV cache is the engine thread's alone, so the writer asks for one part at a
// time, and the engine thread copies it out between two steps. All functions are for the engine thread.
class DiskCache {
 public:
  // The parts of a prompt that are yet to be read.
  struct Restoration {
    std::vector<std::string> block_keys;
    std::vector<BlockPart> parts;
    Index tokens = 0;  // that a sequence can then resume from
  };

  // Its buffers, which come from the KV cache's pool, and the most that it takes from the heap.
  static Index buffer_bytes(const KvLayout& layout);
  static constexpr Index kMaxHeapBytes = 4 * kMiB;

  // `identity` covers all that shapes a block besides its tokens and adapters. The writer calls `wake` when it starts
  // to wait for feed_writer().
  DiskCache(DiskCacheOptions options, Checksum identity, KvCache& cache, Memory& memory, std::function<void()> wake);
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;
  ~DiskCache();

  // What to read so that a sequence can resume from more of these tokens than the KV cache allows. It may be nothing.
  Restoration find(std::span<const Token> tokens, AdapterSet adapters) const;
  // Reads parts into the KV cache for about this long, and at least one. Returns true once there is no more to read.
  bool restore(Restoration& restoration, std::span<const Token> tokens, AdapterSet adapters, double seconds);

  // Queues what the KV cache has of these tokens to be written. If the writer is far behind, the oldest are dropped.
  void save(std::vector<Token> tokens, AdapterSet adapters);

  bool writer_is_waiting() const { return writer_is_waiting_; }
  // Gives the writer what it waits for, if anything. This costs the copy of one part.
  void feed_writer();
  // Returns once all that is queued has been written.
  void flush();
  // Gives up after about this long, and then returns false.
  bool flush_for(double seconds);

  DiskCacheCounts counts() const { return {folder_.bytes(), tokens_read_, tokens_written_}; }

 private:
  struct Prefix {
    std::vector<Token> tokens;
    AdapterSet adapters;
  };

  std::vector<std::string> block_keys(std::span<const Token> tokens, AdapterSet adapters) const;
  std::vector<BlockPart> parts_to_resume_after(Index blocks) const;
  std::vector<BlockPart> parts_of_prefix(Index blocks) const;

  // The writer's.
  void run_writer();
  std::optional<Prefix> next_prefix();
  void write(const Prefix& prefix);
  std::vector<BlockPart> parts_that_fit(std::vector<BlockPart> cached) const;
  bool on_engine_thread(FunctionRef<void()> work);

  CacheFolder folder_;
  Checksum identity_;
  KvCache& cache_;
  std::function<void()> wake_;
  Buffer<std::byte> read_buffer_;
  Buffer<std::byte> write_buffer_;
  Index tokens_read_ = 0;
  std::atomic<Index> tokens_written_ = 0;
  std::atomic<bool> writer_is_waiting_ = false;

  std::mutex mutex_;  // for the rest
  std::condition_variable changed_;
  std::deque<Prefix> queue_;
  Index queued_tokens_ = 0;
  const FunctionRef<void()>* work_for_engine_ = nullptr;
  bool is_writing_ = false;
  bool is_stopping_ = false;

  std::thread writer_;
};

}  // namespace tarn

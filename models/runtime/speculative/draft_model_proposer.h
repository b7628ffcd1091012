#pragma once

#include <map>

#include "models/layers/decoder.h"
#include "models/runtime/cache/kv_cache.h"
#include "models/runtime/speculative/proposer.h"

namespace tarn {

struct DraftModelOptions {
  KvLayout layout;
  KvCacheOptions cache;
  Index max_step_rows;  // at least kMaxSpeculativeRows
  Index max_sequences;  // further ones get no drafts
  double cost;          // see Proposer::cost
};

// Drafts with a smaller model of the same vocabulary, which has a KV cache of its own. Draft tokens are written beyond
// the end of a block table, and committed only once the target has accepted them, so nothing is ever rolled back.
class DraftModelProposer final : public Proposer {
 public:
  // The decoder and the memory must outlive it.
  DraftModelProposer(const Decoder& decoder, const DraftModelOptions& options, Memory& memory);

  void propose(std::span<Draft* const> drafts) override;
  double cost() const override { return options_.cost; }
  Index backlog(const Draft& draft) const override;
  void catch_up(const Draft& draft) override;
  void release(RequestId id) override;
  void trim() override { cache_.trim(); }
  void clear_cache() override { cache_.clear(); }
  Index kv_bytes() const override { return cache_.bytes(); }

 private:
  struct Cached {
    // How many of these tokens have their keys and values. The last never counts, since its logits are wanted.
    Index usable(std::span<const Token> tokens) const;

    BlockTable table;
    std::vector<Token> uncommitted;  // the draft tokens that follow the table's own
  };

  Cached* resume(const Draft& draft);
  bool add_run(Cached& cached, std::span<const Token> tokens);
  void commit(Cached& cached, std::span<const Token> tokens);
  void draft_one_token(std::vector<Draft*>& drafts, bool is_first);

  const Decoder& decoder_;
  DraftModelOptions options_;
  Memory& memory_;
  KvCache cache_;
  std::map<RequestId, Cached> sequences_;
  Batch batch_;
};

}  // namespace tarn

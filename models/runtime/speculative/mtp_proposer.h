#pragma once

#include <map>

#include "models/layers/mtp_decoder.h"
#include "models/runtime/cache/kv_cache.h"
#include "models/runtime/speculative/proposer.h"

namespace tarn {

// As the target's KV cache has them.
struct MtpCacheOptions {
  DType key_type;
  DType value_type;
  Index max_blocks;
  Index max_num_seqs;
};

// Drafts with the target model's own MTP layer, which has a KV cache of its own.
//
// The layer needs the target's hidden state at each position, and the prefix cache keeps none. So its context for a
// sequence starts at the first position that the target has computed. RoPE is relative, so that can be its position 0.
class MtpProposer final : public Proposer {
 public:
  // The decoder and the memory must outlive it.
  MtpProposer(const MtpDecoder& mtp, const MtpCacheOptions& options, Memory& memory);

  // For the memory estimate. The first is the most that kv_bytes() can be; `config` is the layer's. The second takes
  // the most temporaries that steps of this many rows need, on a back end that computes nothing.
  static Index max_kv_bytes(const ModelConfig& config, const MtpCacheOptions& options);
  static void dry_run(const MtpDecoder& mtp, const MtpCacheOptions& options, Index rows);

  void propose(std::span<Draft* const> drafts) override;
  double cost() const override { return mtp_.relative_size(); }

  bool needs_hidden_states() const override { return true; }
  void observe(Tensor hidden, std::span<const VerifiedRun> runs) override;

  void release(RequestId id) override;
  void trim() override { cache_.trim(); }
  void clear_cache() override { cache_.clear(); }
  Index kv_bytes() const override;

 private:
  // What the layer has seen of a sequence. Its position i pairs the target's state at start + i with the next token.
  struct Context {
    Index end() const { return start + table.tokens(); }

    Index start = 0;
    BlockTable table = {};
    Floats last_state = {};  // the target's, at end() - 1
  };

  // A run of `batch_`, and where its states come from.
  struct Source {
    Context* context;
    const float* states;
    std::span<const Token> tokens;  // the layer's, from its position 0 to the end of the run
    Draft* draft;                   // null while observing
  };

  void add_new_rows(const VerifiedRun& verified, Tensor hidden);
  void add_draft_row(Draft& draft, Context& context, const float* state);
  void draft_one_token(Tensor states);
  bool grow(Context& context, Index tokens);
  void restart(Context& context, Index start);
  void start_batch();
  void add_run(const Source& source, Index rows);
  void gather_states(Tensor out) const;

  const MtpDecoder& mtp_;
  Memory& memory_;
  Index state_bytes_;
  KvCache cache_;
  std::map<RequestId, Context> contexts_;

  // These are kept, so that steps need not touch the heap.
  Batch batch_;
  std::vector<Source> sources_;
  std::vector<Source> previous_sources_;
};

}  // namespace tarn

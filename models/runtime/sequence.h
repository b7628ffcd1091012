#pragma once

#include "models/runtime/model_runner.h"
#include "models/runtime/request.h"

namespace tarn {

// A request that the engine has accepted, and how far it has come.
struct Sequence {
  RequestId id;
  EngineRequest request;  // its prompt grows by the tokens sampled, or by a continuation
  Index prompt_size;
  Index max_length;      // in tokens; it is lowered to end the sequence
  Index next_event;      // the position of the next token to report
  Index restorable = 0;  // its first tokens, which the caller has yet to put into the prefix cache
  bool running = false;
  bool has_failed = false;
  std::optional<Index> reused = {};  // tokens that the prefix cache had when it first ran
  BlockTable table = {};
  Index uncached = 0;         // while it waits: its tokens that the prefix cache lacked, when that was last asked
  Index times_overtaken = 0;  // by younger prompts, since it was last served
  Index continuation = 0;     // the one that is being scored
  // After a change of continuation, until the block table has been rolled back: the tokens that it may keep.
  std::optional<Index> unchanged = {};

  // Puts this continuation after the prompt, in place of any other.
  void begin_continuation(Index index);

  bool done() const { return next_event >= max_length; }
  // The last token predicts nothing, and so is never computed.
  Index computable() const { return std::min(std::ssize(request.prompt), max_length - 1); }
  Index uncomputed() const { return computable() - table.tokens(); }
  bool awaits_restore() const { return running && restorable > 0 && !done(); }
  bool has_answer_begun() const { return next_event > prompt_size; }
  bool is_sampled() const { return request.continuations.empty(); }
  bool is_in_continuation() const { return !is_sampled() && table.tokens() >= prompt_size; }
  // With recurrent layers, the accepted part of a draft may have to be computed again.
  bool is_decoding() const { return running && has_answer_begun() && uncomputed() <= kMaxSpeculativeRows + 1; }
  // An event needs the logits of the token before it, which no cache holds.
  std::span<const Token> cacheable_prefix() const { return std::span(request.prompt).first(next_event - 1); }
  bool needs_logits_at(Index position) const { return position + 1 >= next_event; }
};

struct SampledToken {
  Token token;
  double logprob;  // after the penalties and the grammar
};

// Samples what follows `tokens`, as the sequence's request says. They are its own, perhaps with draft tokens after
// them, and `constraint` is its grammar at their end, or null.
SampledToken sample_next(const Sequence& sequence, std::span<const Token> tokens,
                         const grammar::GrammarMatcher* constraint, const Distribution& distribution,
                         const ModelRunner& model);

}  // namespace tarn

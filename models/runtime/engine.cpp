#include "models/runtime/engine.h"

#include "core/strings.h"

namespace tarn {
namespace {

// A step of this many tokens takes far more scratch than decoding ever will.
constexpr Index kLongStep = 256;

constexpr int kMaxStepAttempts = 5;

std::string_view phase_of(const Batch& batch) {
  const auto decoding = std::ranges::count(batch.runs, 1, &Batch::Run::rows);
  if (decoding == 0) return "prefill";
  return decoding == batch.rows() ? "decode" : "mixed";
}

// The next of the tokens that close the reasoning, once its budget is spent. They come in place of sampled ones, so
// that drafts are verified against them like any other.
std::optional<Token> forced_token(const EngineRequest& request, Index vocab_size) {
  const std::optional<Token> token = request.reasoning_budget ? request.reasoning_budget->forced_token() : std::nullopt;
  if (!token || *token >= vocab_size || (request.constraint && !request.constraint->allows(*token))) return {};
  return token;
}

Finish accept(EngineRequest& request, Token token) {
  if (contains(request.end_tokens, token)) return Finish::kEndToken;
  if (request.reasoning_budget) request.reasoning_budget->accept(token);
  if (!request.constraint) return Finish::kNotYet;
  request.constraint->accept(token);
  if (request.constraint->can_go_on()) return Finish::kNotYet;
  return request.constraint->is_satisfied() ? Finish::kComplete : Finish::kLength;  // no token spells what must follow
}

}  // namespace

Engine::Engine(const ModelRunner& model, const EngineOptions& options, std::unique_ptr<Proposer> proposer)
    : model_(model),
      options_(options),
      cache_(options.kv_layout(model.config()),
             options.for_short_sequences().cache_options(options.kv_layout(model.config())), model.memory()),
      drafter_(options.drafts ? std::make_unique<Drafter>(model, options.step_clock, std::move(proposer)) : nullptr),
      scheduler_(options, options.kv_layout(model.config()), cache_, drafter_.get()) {}

RequestId Engine::submit(EngineRequest request, Index restorable_tokens) {
  check_request(request, options_, model_.config());
  const Index size = std::ssize(request.prompt);
  const Index max_length = request.continuations.empty()
                               ? size + std::min(request.max_new_tokens, options_.context - size)
                               : min_context(request);
  const Index first_event = request.score_prompt ? 1 : size;
  Sequence sequence = {next_id_, std::move(request), size, max_length, first_event, restorable_tokens};
  if (!sequence.is_sampled()) sequence.begin_continuation(0);
  scheduler_.add(std::move(sequence));
  return next_id_++;
}

bool Engine::step(Listener listener, Index horizon) {
  // A step may hit the memory limit through fragmentation alone. Once it has unwound, the allocator can coalesce.
  for (int attempt = 1;; ++attempt) {
    try {
      return try_step(listener, horizon);
    } catch (const OverLimit&) {
      if (attempt == kMaxStepAttempts) throw;
    }
  }
}

bool Engine::try_step(Listener listener, Index horizon) {
  scheduler_.remove_finished();
  trim_after_long_prefill();
  const auto decodes = [](const auto& entry) { return entry.second.uncomputed() == 1; };
  model_.memory().set_phase(std::ranges::all_of(scheduler_.sequences(), decodes) ? "decode" : "prefill");
  model_.memory().set_operation("cache_block");
  const Batch& batch = scheduler_.schedule(horizon);
  if (batch.rows() == 0) return false;

  model_.memory().set_phase(scheduler_.drafted_rows() > 0 ? "decode" : phase_of(batch));
  longest_step_ = std::max(longest_step_, batch.rows());
  const auto before_layer = [&](Index layer) {
    if (on_progress_)
      on_progress_(batch, static_cast<double>(layer) / static_cast<double>(model_.config().num_layers()));
  };
  const double start = options_.step_clock ? options_.step_clock() : 0;
  const Floats hidden = model_.decoder().forward(batch, before_layer);
  report(batch, hidden, listener);
  record_time(batch, start);
  if (drafter_ && drafter_->needs_hidden_states()) drafter_->observe(hidden, scheduler_.verified_runs());
  draft_counts_.drafted += scheduler_.drafted_rows();
  draft_counts_.accepted += scheduler_.commit();
  return true;
}

void Engine::record_time(const Batch& batch, double start) {
  if (drafter_ && scheduler_.allows_drafts()) drafter_->record_step(batch, start);
  if (options_.favors_latency && options_.step_clock) scheduler_.record_step(options_.step_clock() - start);
}

void Engine::trim() {
  scheduler_.remove_finished();
  model_.memory().set_phase("idle");
  cache_.trim();
  if (drafter_) drafter_->trim();
  model_.memory().trim();
  longest_step_ = 0;
}

// Frees a long step's scratch as soon as the remaining work cannot fill such a step, since the KV cache keeps growing.
// In a server, the next prompt may come at any moment, and would only fault the scratch in again.
void Engine::trim_after_long_prefill() {
  if (options_.favors_latency || longest_step_ < kLongStep) return;
  Index waiting = 0;
  for (const auto& [id, sequence] : scheduler_.sequences()) waiting += sequence.uncomputed();
  if (waiting >= longest_step_ - longest_step_ / 8) return;
  model_.memory().trim();
  longest_step_ = 0;
}

// Not every output row needs logits, since a proposer may ask for the hidden states of all.
void Engine::report(const Batch& batch, Tensor hidden, Listener listener) {
  const auto needs_logits = [&](Index output) {
    if (output == std::ssize(batch.output_rows)) return false;
    const Index row = batch.output_rows[output];
    return scheduler_.owner_of(row).needs_logits_at(batch.positions[row]);
  };
  for (Index first = 0; first < std::ssize(batch.output_rows);) {
    Index count = 0;
    while (count < kLogitRows && needs_logits(first + count)) ++count;
    if (count > 0) {
      model_.decoder().backend().parallel_region(
          [&] { report_rows(batch, first, hidden.row_range(first, count), listener); });
    }
    first += std::max<Index>(count, 1);
  }
}

void Engine::report_rows(const Batch& batch, Index first_output, Tensor hidden, Listener listener) {
  const Decoder& decoder = model_.decoder();
  const Index vocab_size = model_.config().vocab_size;
  const Floats logits = decoder.logits(hidden);
  const std::span<const float> values = decoder.backend().read_back(logits);
  model_.memory().set_operation("sample");
  for (Index i = 0; i < logits.rows(); ++i) {
    const Index row = batch.output_rows[first_output + i];
    Sequence& sequence = scheduler_.owner_of(row);
    const Index position = batch.positions[row];
    const bool follows_rejected_draft =
        position + 1 != sequence.next_event || batch.tokens[row] != sequence.request.prompt[position];
    if (sequence.done() || follows_rejected_draft) continue;
    advance(sequence, values.subspan(i * vocab_size, vocab_size), listener);
  }
}

void Engine::advance(Sequence& sequence, std::span<const float> logits, Listener listener) {
  const std::vector<Token>& tokens = sequence.request.prompt;
  const Index position = sequence.next_event;
  std::optional<Distribution> distribution;
  Finish finish = Finish::kNotYet;
  try {
    distribution.emplace(logits, model_.kernels(), &model_.decoder().backend());
    if (position == std::ssize(tokens) && sequence.is_sampled()) finish = append_token(sequence, *distribution);
  } catch (const Error& error) {
    sequence.max_length = 0;
    sequence.has_failed = true;
    if (!on_failure_) throw;
    return on_failure_(sequence.id, error);
  }
  if (!sequence.is_sampled()) return advance_in_continuation(sequence, *distribution, listener);
  if (finish == Finish::kNotYet && position + 1 == sequence.max_length) finish = Finish::kLength;
  ++sequence.next_event;
  listener({sequence.id, position, tokens[position], *distribution, finish, *sequence.reused, 0});
}

// The next continuation begins at once, so that nothing is lost if the rest of the step throws.
void Engine::advance_in_continuation(Sequence& sequence, const Distribution& distribution, Listener listener) {
  const Index position = sequence.next_event;
  const Index continuation = sequence.continuation;
  const bool is_at_end = position == std::ssize(sequence.request.prompt);
  const Token token = is_at_end ? distribution.likeliest() : sequence.request.prompt[position];
  if (!is_at_end) {
    ++sequence.next_event;
  } else if (continuation + 1 < std::ssize(sequence.request.continuations)) {
    sequence.begin_continuation(continuation + 1);
  } else {
    sequence.max_length = ++sequence.next_event;
  }
  const Finish finish = sequence.done() ? Finish::kLength : Finish::kNotYet;
  listener({sequence.id, position, token, distribution, finish, *sequence.reused, continuation});
}

// Samples the next token, and returns whether it ends the sequence.
Finish Engine::append_token(Sequence& sequence, const Distribution& distribution) {
  std::vector<Token>& tokens = sequence.request.prompt;
  const std::optional<grammar::GrammarMatcher>& constraint = sequence.request.constraint;
  std::optional<Token> next = forced_token(sequence.request, distribution.size());
  if (!next) next = sample_next(sequence, tokens, constraint ? &*constraint : nullptr, distribution, model_).token;
  tokens.push_back(*next);
  const Finish finish = accept(sequence.request, tokens.back());
  if (finish != Finish::kNotYet) sequence.max_length = std::ssize(tokens);
  return finish;
}

}  // namespace tarn

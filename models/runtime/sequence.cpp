#include "models/runtime/sequence.h"

#include "core/strings.h"

namespace tarn {

void Sequence::begin_continuation(Index index) {
  const std::vector<Token>& tokens = request.continuations[index];
  request.prompt.reserve(max_length);  // so that later calls, which come within a step, cannot throw
  request.prompt.resize(prompt_size);
  request.prompt.insert(request.prompt.end(), tokens.begin(), tokens.end());
  continuation = index;
  if (index == 0) return;
  unchanged = prompt_size + common_prefix(request.continuations[index - 1], tokens);
  next_event = *unchanged + 1;
}

SampledToken sample_next(const Sequence& sequence, std::span<const Token> tokens,
                         const grammar::GrammarMatcher* constraint, const Distribution& distribution,
                         const ModelRunner& model) {
  const EngineRequest& request = sequence.request;
  std::pmr::memory_resource& scratch = model.memory().on_host(Pool::kTemporaries);
  const auto sample_from = [&](const Distribution& source) -> SampledToken {
    const Token token = source.sample(request.sampling, std::ssize(tokens), scratch);
    return {token, source.logprob(token)};
  };
  if (request.penalties.change_nothing() && constraint == nullptr) return sample_from(distribution);
  Backend* backend = &model.decoder().backend();
  const Floats logits(scratch, 1, distribution.size());
  request.penalties.apply(distribution.logits(), tokens, sequence.prompt_size, logits.span(), backend);
  if (constraint != nullptr) constraint->restrict(logits.span());
  return sample_from(Distribution(logits.span(), model.kernels(), backend));
}

}  // namespace tarn

#include "app/commands/score/scoring.h"

#include <algorithm>
#include <utility>

#include "app/terminal/progress.h"

namespace tarn {
namespace {

// Windows overlap by one token, so that each token but the first is predicted once. In a text with BOS, that takes
// the shared token's place: such models are lost without it.
EngineRequest window_at(const ScoredText& text, Index first, Index context) {
  const Index last = std::min(first + context, std::ssize(text.ids));
  EngineRequest request = {.prompt = {text.ids.begin() + first, text.ids.begin() + last}, .score_prompt = true};
  if (text.starts_with_bos) request.prompt[0] = text.ids[0];
  return request;
}

}  // namespace

TextScores score_text(const ScoredText& text, Service& service) {
  Engine& engine = service.engine();
  std::optional<ReferenceComparison> comparison;
  if (service.reference_engine() != nullptr) comparison.emplace(service);
  const Index context = service.engine_options().context;
  ProgressBar bar;
  std::vector<double> logprobs;
  const Index total = std::ssize(text.ids) - 1;
  const auto listen = [&](const TokenEvent& event) {
    logprobs.push_back(event.distribution.logprob(event.token));
    if (comparison) comparison->compare(event);
    bar.show("scoring", std::ssize(logprobs), total);
  };
  while (std::ssize(logprobs) < total) {
    const EngineRequest request = window_at(text, std::ssize(logprobs), context);
    engine.submit(request);
    if (comparison) comparison->submit(request);
    const Index stride = comparison ? ReferenceComparison::kLead : context;
    for (Index first = 0; first < std::ssize(request.prompt); first += stride) {
      if (comparison) comparison->advance_to(first + stride);
      engine.finish(listen, first + stride);
    }
  }
  if (!comparison) return {std::move(logprobs)};
  return {std::move(logprobs), comparison->divergence()};
}

}  // namespace tarn

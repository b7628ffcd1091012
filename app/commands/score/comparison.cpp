#include "app/commands/score/comparison.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "core/portable_math.h"

namespace tarn {
namespace {

// The sum has fixed parts, which are merged in order, so that its bits do not depend on the threads.
double kl_divergence(const Distribution& reference, const Distribution& model, Backend& backend) {
  constexpr Index kParts = 64;
  std::array<double, kParts> sums = {};
  backend.parallel_for_on_host(kParts, [&](Index part) {
    const Index end = reference.size() * (part + 1) / kParts;
    double sum = 0;
    for (auto token = static_cast<Token>(reference.size() * part / kParts); token < end; ++token) {
      const double probability = portable::exp(reference.logprob(token));
      if (probability > 0) sum += probability * (reference.logprob(token) - model.logprob(token));
    }
    sums[part] = sum;
  });
  return std::max(std::accumulate(sums.begin(), sums.end(), 0.0), 0.0);  // rounding may leave it just below zero
}

}  // namespace

ReferenceComparison::ReferenceComparison(Service& service)
    : reference_(*service.reference_engine()),
      model_(service.runner()),
      shared_vocab_size_(std::min(model_.config().vocab_size, service.reference_runner().config().vocab_size)) {
  model_.memory().set_operation("reference_logits");
  logits_ = Buffer<float>(model_.memory().on_host(Pool::kCache), kLead, shared_vocab_size_);
}

void ReferenceComparison::submit(const EngineRequest& request) {
  model_.memory().set_phase("prefill");
  model_.memory().set_operation("cache_block");
  // All its blocks at once: taken in turn with the other cache's, which differ in size, they would leave gaps.
  reference_.cache().reserve(std::ssize(request.prompt) - 1);
  reference_.submit(request);
}

void ReferenceComparison::advance_to(Index horizon) {
  const auto keep = [&](const TokenEvent& event) {
    std::copy_n(event.distribution.logits().begin(), shared_vocab_size_, logits_.row(event.position % kLead));
    divergence_.reference_logprobs.push_back(event.distribution.logprob(event.token));
  };
  reference_.finish(keep, horizon);
}

void ReferenceComparison::compare(const TokenEvent& event) {
  Backend& backend = model_.decoder().backend();
  const auto over_shared_ids = [&](const float* logits) {
    return Distribution(std::span(logits, shared_vocab_size_), model_.kernels(), &backend);
  };
  const Distribution reference = over_shared_ids(logits_.row(event.position % kLead));
  const Distribution model = over_shared_ids(event.distribution.logits().data());
  divergence_.kl.push_back(kl_divergence(reference, model, backend));
  if (model.likeliest() == reference.likeliest()) ++divergence_.top1_agreements;
}

}  // namespace tarn

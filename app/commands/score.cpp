#include <nlohmann/json.hpp>
#include <numeric>

#include "app/loaded_model.h"
#include "app/loading.h"
#include "app/terminal/progress.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/portable_math.h"

namespace tarn {
namespace {

// Runs a second engine, with another cache, a little ahead of the first, and measures how far their predictions part.
class Comparison {
 public:
  static constexpr Index kLead = kLogitRows;  // positions whose predictions are held

  Comparison(const ModelRunner& model, const EngineOptions& options)
      : engine_(model, options), logprobs_(model.memory().on_host(Pool::kCache), kLead, model.config().vocab_size) {}

  void submit(const EngineRequest& request) {
    // All its blocks at once: taken in turn with the other cache's, which differ in size, they would leave gaps.
    engine_.cache().reserve(std::ssize(request.prompt) - 1);
    engine_.submit(request);
  }

  void advance_to(Index horizon) {
    const auto keep = [&](const TokenEvent& event) {
      double* logprobs = logprobs_.row(event.position % kLead);
      for (Token token = 0; token < event.distribution.size(); ++token)
        logprobs[token] = event.distribution.logprob(token);
      likeliest_[event.position % kLead] = event.distribution.likeliest();
    };
    engine_.finish(keep, horizon);
  }

  void compare(const TokenEvent& event) {
    const double* expected = logprobs_.row(event.position % kLead);
    for (Token token = 0; token < event.distribution.size(); ++token) {
      divergence_ += portable::exp(expected[token]) * (expected[token] - event.distribution.logprob(token));
    }
    if (event.distribution.likeliest() == likeliest_[event.position % kLead]) ++agreements_;
    ++positions_;
  }

  double mean_kl() const { return std::max(divergence_ / positions_, 0.0); }
  double top1_agreement() const { return agreements_ / positions_; }

 private:
  Engine engine_;
  Buffer<double> logprobs_;
  std::array<Token, kLead> likeliest_{};
  double divergence_ = 0;
  double agreements_ = 0;
  double positions_ = 0;
};

struct Text {
  std::vector<Token> ids;
  bool starts_with_bos = false;
};

Text read_tokens(const TextFlags& flags, const std::string& path) {
  if (flags.ids) return {*flags.ids};
  const std::unique_ptr<Tokenizer> tokenizer = load_tokenizer(path);
  std::vector<Token> ids = tokenizer->encode(read_text(flags), controls_of(flags), !flags.no_bos);
  const bool starts_with_bos = tokenizer->vocabulary().add_bos && !ids.empty() && ids[0] == tokenizer->vocabulary().bos;
  return {std::move(ids), starts_with_bos};
}

// Windows overlap by one token, so that each token but the first is predicted once. In a text with BOS, that takes
// the shared token's place: such models are lost without it.
EngineRequest window_at(const Text& text, Index first, Index context) {
  const Index last = std::min(first + context, std::ssize(text.ids));
  EngineRequest request = {.prompt = {text.ids.begin() + first, text.ids.begin() + last}, .score_prompt = true};
  if (text.starts_with_bos) request.prompt[0] = text.ids[0];
  return request;
}

std::vector<double> score(const Text& text, const ModelRunner& model, const EngineOptions& options,
                          std::optional<Comparison>& comparison) {
  Engine engine(model, options);
  ProgressBar bar;
  std::vector<double> logprobs;
  const Index total = std::ssize(text.ids) - 1;
  const auto listen = [&](const TokenEvent& event) {
    logprobs.push_back(event.distribution.logprob(event.token));
    if (comparison) comparison->compare(event);
    bar.show("scoring", std::ssize(logprobs), total);
  };
  while (std::ssize(logprobs) < total) {
    const EngineRequest request = window_at(text, std::ssize(logprobs), options.context);
    engine.submit(request);
    if (comparison) comparison->submit(request);
    const Index stride = comparison ? Comparison::kLead : options.context;
    for (Index first = 0; first < std::ssize(request.prompt); first += stride) {
      if (comparison) comparison->advance_to(first + stride);
      engine.finish(listen, first + stride);
    }
  }
  return logprobs;
}

}  // namespace

void score_command(const Options& options) {
  const std::string path = locate_model(options.model, Need::kWholeModel);
  const Checkpoint checkpoint = load_checkpoint(path, options.engine);
  EngineOptions limits = engine_options(options.engine, checkpoint.config);
  if (limits.context < 2) throw UsageError("scoring needs a context of at least 2 tokens", "raise -c");
  const Text text = read_tokens(options.text, path);
  if (text.ids.size() < 2)
    throw Error("the text is empty or a single token, so there is nothing to score", "give a longer one");

  // The windows must not shrink to fit the memory, since that would change the result.
  limits.context = std::min(limits.context, std::ssize(text.ids));
  limits.max_num_seqs = 1;
  const LoadedModel loaded(options.engine, checkpoint, {limits, limits.context, true, options.against_kv});
  const ModelRunner& model = loaded.model();
  std::optional<Comparison> comparison;
  if (options.against_kv) {
    EngineOptions reference = limits;
    reference.key_type = reference.value_type = *options.against_kv;
    comparison.emplace(model, reference);
  }
  const std::vector<double> logprobs = score(text, model, limits, comparison);
  const double perplexity =
      portable::exp(-std::accumulate(logprobs.begin(), logprobs.end(), 0.0) / static_cast<double>(logprobs.size()));

  if (options.json) {
    JsonOutput document = {{"ids", text.ids}, {"logprobs", logprobs}, {"perplexity", perplexity}};
    if (comparison)
      document.update({{"mean_kl", comparison->mean_kl()}, {"top1_agreement", comparison->top1_agreement()}});
    return write_json(document);
  }
  write_output(fmt::format("tokens          {}\nperplexity      {:.4f}\n", text.ids.size(), perplexity));
  if (comparison) {
    write_output(fmt::format("mean KL         {:.6f}\ntop-1 agreement {:.2f}%\n", comparison->mean_kl(),
                             100 * comparison->top1_agreement()));
  }
}

}  // namespace tarn

#include <nlohmann/json.hpp>
#include <numeric>

#include "app/cli/engine_command.h"
#include "app/cli/text_flags.h"
#include "app/commands/commands.h"
#include "app/terminal/progress.h"
#include "app/terminal/streams.h"
#include "core/portable_math.h"
#include "models/service/service.h"

namespace tarn {
namespace {

// Runs a second engine, with another cache, a little ahead of the first, and measures how far their predictions
// diverge.
class KvComparison {
 public:
  static constexpr Index kLead = kLogitRows;  // positions whose predictions are held

  KvComparison(const ModelRunner& runner, const EngineOptions& options)
      : engine_(runner, options), logprobs_(runner.memory().on_host(Pool::kCache), kLead, runner.config().vocab_size) {}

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

struct ScoredText {
  std::vector<Token> ids;
  bool starts_with_bos = false;
};

ScoredText read_tokens(const cli::TextFlags& flags, const Model& model) {
  if (flags.ids) return {*flags.ids};
  const Tokenizer& tokenizer = model.tokenizer();
  const TokenizerOptions options = flags.tokenizer_options();
  std::vector<Token> ids = tokenizer.encode(flags.read(), options.controls(), options.add_bos);
  const bool starts_with_bos = tokenizer.vocabulary().add_bos && !ids.empty() && ids[0] == tokenizer.vocabulary().bos;
  return {std::move(ids), starts_with_bos};
}

// Windows overlap by one token, so that each token but the first is predicted once. In a text with BOS, that takes
// the shared token's place: such models are lost without it.
EngineRequest window_at(const ScoredText& text, Index first, Index context) {
  const Index last = std::min(first + context, std::ssize(text.ids));
  EngineRequest request = {.prompt = {text.ids.begin() + first, text.ids.begin() + last}, .score_prompt = true};
  if (text.starts_with_bos) request.prompt[0] = text.ids[0];
  return request;
}

std::vector<double> score(const ScoredText& text, Service& service, std::optional<KvComparison>& comparison) {
  Engine& engine = service.engine();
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
    const Index stride = comparison ? KvComparison::kLead : context;
    for (Index first = 0; first < std::ssize(request.prompt); first += stride) {
      if (comparison) comparison->advance_to(first + stride);
      engine.finish(listen, first + stride);
    }
  }
  return logprobs;
}

class ScoreCommand final : public cli::EngineCommand {
  Description describe() const override {
    return {"score",
            "Log-probabilities, perplexity, and the cost of a KV type",
            {"tarn score -m model.gguf -f notes.txt --kv q4 --against-kv f32"}};
  }

  void define(const cli::Flags& flags) override {
    common().define(flags);
    text_.define(flags);
    text_.define_ids(flags, "--ids", "Tokens in place of text");
    flags.option("--against-kv", "TYPE", against_kv_, cli::kv_type(),
                 "Compare the predictions with those from a KV cache of this type");
    define_engine(flags);
  }

  ExitStatus execute() override {
    const Model model = open();
    LoadOptions load = load_options(model);
    if (load.engine.context < 2) throw UsageError("scoring needs a context of at least 2 tokens", "raise -c");
    const ScoredText text = read_tokens(text_, model);
    if (text.ids.size() < 2)
      throw Error("the text is empty or a single token, so there is nothing to score", "give a longer one");

    // The windows must not shrink to fit the memory, since that would change the result.
    load.min_context = load.engine.context = std::min(load.engine.context, std::ssize(text.ids));
    load.engine.max_num_seqs = 1;
    load.scoring = true;
    load.second_kv_cache = against_kv_;
    Service service(model, load);
    std::optional<KvComparison> comparison;
    if (against_kv_) {
      EngineOptions reference = load.engine;
      reference.key_type = reference.value_type = *against_kv_;
      comparison.emplace(service.runner(), reference);
    }
    report(text, score(text, service, comparison), comparison);
    return kDone;
  }

  void report(const ScoredText& text, const std::vector<double>& logprobs,
              const std::optional<KvComparison>& comparison) {
    const double perplexity =
        portable::exp(-std::accumulate(logprobs.begin(), logprobs.end(), 0.0) / static_cast<double>(logprobs.size()));
    if (common().json) {
      OrderedJson document = {{"ids", text.ids}, {"logprobs", logprobs}, {"perplexity", perplexity}};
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

  cli::TextFlags text_;
  std::optional<DType> against_kv_;
};

}  // namespace

std::unique_ptr<cli::Command> make_score_command() { return std::make_unique<ScoreCommand>(); }

}  // namespace tarn

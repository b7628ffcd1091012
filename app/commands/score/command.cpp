#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "app/cli/engine_command.h"
#include "app/cli/text_flags.h"
#include "app/commands/commands.h"
#include "app/commands/score/report.h"
#include "app/commands/score/scoring.h"
#include "app/terminal/streams.h"
#include "core/log.h"
#include "models/service/same_vocabulary.h"
#include "models/service/service.h"

namespace tarn {
namespace {

ScoredText read_tokens(const cli::TextFlags& flags, const Model& model) {
  if (flags.ids) return {*flags.ids};
  const Tokenizer& tokenizer = model.tokenizer();
  const TokenizerOptions options = flags.tokenizer_options();
  std::vector<Token> ids = tokenizer.encode(flags.read(), options.controls(), options.add_bos);
  const bool starts_with_bos = tokenizer.vocabulary().add_bos && !ids.empty() && ids[0] == tokenizer.vocabulary().bos;
  return {std::move(ids), starts_with_bos};
}

// The engine checks each window too, but only once the weights are loaded and the windows before it are scored.
void require_tokens(const Model& model, const ScoredText& text) {
  at_place(model.name(),
           [&] { check_request({.prompt = text.ids}, {.context = std::ssize(text.ids)}, model.config()); });
}

// So that output that is not a number says which of two models gave it.
void name_in_failures(Engine& engine, const Model& model) {
  engine.set_failure_callback([&model](RequestId /*id*/, const Error& error) { throw error.within(model.name()); });
}

class ScoreCommand final : public cli::EngineCommand {
  Description describe() const override {
    return {"score",
            "Log-probabilities, perplexity, and what quantizing costs",
            {"tarn score model.gguf -f notes.txt",
             "tarn score model.gguf -f notes.txt --weights q4_k_m --against-model model.gguf",
             "tarn score model.gguf -f notes.txt --kv q4 --against-kv f32"}};
  }

  void define(const cli::Flags& flags) override {
    common().define(flags);
    text_.define(flags);
    text_.define_ids(flags, "--ids", "Tokens in place of text");
    const cli::Flags group = flags.under("KL divergence from a reference");
    group.option("--against-model", "MODEL", against_model_, cli::any_text(),
                 "Compare with this model of the same vocabulary; --weights and --lora do not apply to it");
    group.option("--against-kv", "TYPE", against_kv_, cli::kv_type(),
                 "Compare with the predictions from a KV cache of this type");
    define_engine(flags);
  }

  ExitStatus execute() override {
    if (against_model_ == "")
      throw UsageError("--against-model is empty", "give it a .gguf file, a Hugging Face folder, or owner/repo");
    const Model model = open();
    LoadOptions load = load_options(model);
    if (load.engine.context < 2) throw UsageError("scoring needs a context of at least 2 tokens", "raise -c");
    const ScoredText text = read_tokens(text_, model);
    if (text.ids.size() < 2)
      throw Error("the text is empty or a single token, so there is nothing to score", "give a longer one");
    require_tokens(model, text);
    load.engine.context = std::min(load.engine.context, std::ssize(text.ids));
    if (against_model_) {
      open_reference(model, text);
      load.engine.context = context_for_both(load.engine.context);
    }

    // The windows must not shrink to fit the memory, since that would change the result.
    load.min_context = load.engine.context;
    load.engine.max_num_seqs = 1;
    load.scoring = true;
    if (against_model_ || against_kv_)
      load.reference = ReferenceOptions{reference_ ? &reference_->model.checkpoint() : nullptr, against_kv_};
    Service service(model, load);
    if (reference_) {
      name_in_failures(service.engine(), model);
      name_in_failures(*service.reference_engine(), reference_->model);
    }
    const TextScores scores = score_text(text, service);
    if (common().json) {
      write_json(scores_as_json(text, scores));
    } else {
      write_output(scores_as_text(text, scores));
    }
    return kDone;
  }

  void open_reference(const Model& model, const ScoredText& text) {
    try {
      reference_.emplace(*against_model_).model.checkpoint();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNotAModel && error.code() != ErrorCode::kAdapterMismatch) throw;
      throw error.with_code(ErrorCode::kOther).within("--against-model");  // those codes would point to -m
    }
    require_reference_vocabulary(model, reference_->model);
    require_tokens(reference_->model, text);
    if (!engine_flags().loras.empty())
      log::info("--lora does not apply to the reference, so the divergence includes the adapters' effect");
  }

  // Both models must see the same windows, and unless -c says otherwise, neither goes beyond its own context.
  Index context_for_both(Index context) {
    const Model& reference = reference_->model;
    if (engine_flags().context > 0) {
      if (const Index trained = reference.config().context; context > trained)
        log::warn("windows of {} tokens are longer than the {} that the reference was trained for", context, trained);
      return context;
    }
    const Index own = std::max<Index>(reference.default_context(), 2);
    if (own < context) log::info("the text is scored in windows of {} tokens, which is the reference's context", own);
    return std::min(own, context);
  }

  cli::TextFlags text_;
  std::optional<std::string> against_model_;
  std::optional<DType> against_kv_;
  std::optional<cli::OpenedModel> reference_;
};

}  // namespace

std::unique_ptr<cli::Command> make_score_command() { return std::make_unique<ScoreCommand>(); }

}  // namespace tarn

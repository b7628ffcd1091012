#include "app/cli/draft_flags.h"

#include "models/service/same_vocabulary.h"

namespace tarn::cli {

void DraftFlags::define(const Flags& flags, bool is_on_by_default) {
  using enum Mode;
  is_on_by_default_ = is_on_by_default;
  const Flags group = flags.under(kHeading);
  group.option("--draft", "MODE", mode_,
               one_of<Mode>({{"off", kOff}, {"lookup", kLookup}, {"model", kModel}, {"mtp", kMtp}}),
               fmt::format("off, lookup in the context, a draft model, or the model's mtp layer ({})",
                           is_on_by_default ? "mtp if it has one, else lookup" : "off"));
  group.option("--model-draft", "MODEL", model_name_, any_text(),
               "A small model with the same vocabulary; implies --draft model");
}

void DraftFlags::apply(const Model& target, LoadOptions& load) {
  if (!is_on_by_default_ && !mode_ && !model_name_) return;
  if (mode_ == Mode::kModel && !model_name_) throw UsageError("--draft model needs a draft model", "name one with -md");
  if (model_name_ == "") throw UsageError("-md is empty", "give it a .gguf file, a Hugging Face folder, or owner/repo");
  if (model_name_ && (mode_ == Mode::kLookup || mode_ == Mode::kMtp))
    throw UsageError("-md is for --draft model", "leave out one of the two");
  load.engine.drafts = mode_ != Mode::kOff;
  const bool has_mtp = target.checkpoint().mtp != nullptr;
  if (mode_ == Mode::kMtp && !has_mtp)
    throw Error(At(target.name()), "the model has no MTP layer to draft with", "use --draft lookup, or -md");
  load.mtp_is_optional = !mode_;
  load.runner.mtp = mode_ == Mode::kMtp || (has_mtp && !mode_ && !model_name_);
  if (!load.engine.drafts || !model_name_) return;
  try {
    if (!draft_) draft_.emplace(*model_name_);
    load.draft_model = &draft_->model.checkpoint();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotAModel) throw;
    throw error.with_code(ErrorCode::kDraftModel);
  }
  require_draft_vocabulary(target, draft_->model);
}

}  // namespace tarn::cli

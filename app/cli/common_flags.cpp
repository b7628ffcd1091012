#include "app/cli/common_flags.h"

#include "app/cli/file_uses.h"
#include "app/terminal/progress.h"
#include "core/log.h"
#include "core/os/interruption.h"

namespace tarn::cli {

void CommonFlags::define(const Flags& flags, ModelFlag model_flag) {
  if (model_flag != ModelFlag::kNone) {
    flags.option("-m,--model", "MODEL", model, any_text(),
                 "A GGUF file, a Hugging Face folder, owner/repo[:QUANT], or ollama:NAME[:TAG]");
    flags.positional("-m", "MODEL");
  }
  if (model_flag == ModelFlag::kRequired) flags.require("-m");
  flags.flag("--json", json, "Print one JSON document");
  const auto set_level = [](log::Level level) { return [level] { log::set_level(level); }; };
  flags.flag("-q,--quiet", set_level(log::Level::kError), "Print nothing but results and errors");
  flags.flag("-v,--verbose", set_level(log::Level::kDebug), "Print more detail");
}

Model open_model(OpenOptions options) {
  if (options.model.empty())
    throw UsageError("--model is empty", "give it a .gguf file, a Hugging Face folder, owner/repo, or ollama:NAME");
  for (const LoraSpec& lora : options.loras) note_model_files("part of an adapter", lora.path);
  ProgressBar bar;
  const auto show = [&](std::string_view file, Index done, Index total) {
    check_interrupt();
    bar.show_transfer(file, done, total);
  };
  ModelLocation location = locate_model(options.model, options.need, show);
  note_model_files("part of the model itself", location.path);
  return {std::move(options), std::move(location)};
}

}  // namespace tarn::cli

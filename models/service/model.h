#pragma once

#include "models/checkpoint/checkpoint.h"
#include "models/hub/locate.h"
#include "models/service/input_processor.h"

namespace tarn {

struct LoraSpec {
  std::string path;
  double scale = 1;
};

struct OpenOptions {
  std::string model;  // a GGUF file, a Hugging Face folder, a name on the hub, or ollama:NAME
  Need need = Need::kWholeModel;
  std::vector<LoraSpec> loras = {};
  std::optional<TemplateOverride> chat_template = {};
};

// A model's files, opened: its config, tokenizer and chat template, but no weights in memory, so that a bad request is
// refused before they load. Any number of threads may use it at once.
//
// Each part is read once, when it is first needed: a folder without a tokenizer can still score token ids, and a
// tokenizer can be used without its weights.
class Model {
 public:
  // Downloads what is missing.
  Model(const OpenOptions& options, DownloadProgress progress);
  Model(OpenOptions options, ModelLocation location);

  const std::string& name() const { return options_.model; }
  const std::string& path() const { return location_.path; }
  const std::optional<OllamaModel>& ollama() const { return location_.ollama; }

  const Checkpoint& checkpoint() const;  // with the LoRA adapters
  const ModelConfig& config() const { return checkpoint().config; }
  const Tokenizer& tokenizer() const;
  const InputProcessor& input_processor() const;

  // The context size where none is asked for.
  Index default_context() const;

  // The first so many adapters are part of the model, and no request can leave them out.
  Index num_own_adapters() const;

  // The adapters that have this name or path. It is empty if none has.
  AdapterSet adapters_named(std::string_view name) const;

  // Throws unless the request can run in a context of this many tokens.
  PreparedRequest prepare(const Request& request, Index context) const;

 private:
  GenerationConfig generation_config() const;

  OpenOptions options_;
  ModelLocation location_;
  Lazy<Checkpoint> checkpoint_;
  Lazy<Tokenizer> tokenizer_;
  Lazy<InputProcessor> input_processor_;
};

}  // namespace tarn

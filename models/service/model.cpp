#include "models/service/model.h"

#include "alloc/system.h"
#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"
#include "models/io/adapter.h"
#include "models/io/generation_config.h"
#include "models/io/open.h"

namespace tarn {

Model::Model(const OpenOptions& options, DownloadProgress progress)
    : Model(options, locate_model(options.model, options.need, progress)) {}

Model::Model(OpenOptions options, ModelLocation location)
    : options_(std::move(options)), location_(std::move(location)) {
  log::debug("model: {}", path());
  if (!ollama()) return;
  for (auto place = options_.loras.begin(); const std::string& adapter : ollama()->adapters)
    place = options_.loras.insert(place, {adapter}) + 1;
}

const Checkpoint& Model::checkpoint() const {
  return checkpoint_.get([&] {
    auto opened = std::make_unique<Checkpoint>(open_checkpoint(path()));
    for (const LoraSpec& lora : options_.loras) {
      add_adapter(lora.path, lora.scale, *opened);
      if (std::ranges::count(opened->adapters, opened->adapters.back()) == 2)
        log::warn("two adapters are named {}; both are applied", opened->adapters.back());
    }
    return opened;
  });
}

const Tokenizer& Model::tokenizer() const {
  return tokenizer_.get([&] {
    Vocabulary vocabulary = open_vocabulary(path());
    auto opened = at_place(path(), [&] { return std::make_unique<Tokenizer>(std::move(vocabulary)); });
    system_heap().trim();  // parsing leaves many times the tokenizer's size free in it
    return opened;
  });
}

GenerationConfig Model::generation_config() const {
  GenerationConfig generation = read_generation_config(path(), tokenizer().vocabulary());
  if (!ollama()) return generation;
  ollama()->apply_to(generation);
  if (const auto& unused = ollama()->unused_parameters; !unused.empty())
    log::warn("these parameters of {} are not applied: {}", name(), list_names(unused, std::identity{}));
  if (ollama()->chat_format.empty() || options_.chat_template) return generation;
  if (trim(generation.chat_template.value_or("")).empty()) {
    log::warn(
        "Ollama formats the chats of {} with {}, which tarn cannot run, and the GGUF has no Jinja template; for a "
        "chat, give it the chat_template.jinja of the model's repository on the hub",
        name(), ollama()->chat_format);
  } else {
    log::info("using the GGUF's Jinja template, where Ollama has {}", ollama()->chat_format);
  }
  return generation;
}

const InputProcessor& Model::input_processor() const {
  return input_processor_.get([&] {
    return std::make_unique<InputProcessor>(name(), tokenizer(), generation_config(), options_.chat_template);
  });
}

// LongRoPE's longer context changes short texts too, so it has to be asked for.
Index Model::default_context() const {
  if (ollama() && ollama()->context) return std::min(*ollama()->context, config().context);
  const RopeConfig& rope = config().rope;
  return rope.long_freq_factors.empty() ? config().context : std::min(rope.original_context, config().context);
}

Index Model::num_own_adapters() const { return ollama() ? std::ssize(ollama()->adapters) : 0; }

AdapterSet Model::adapters_named(std::string_view name) const {
  const std::vector<std::string>& names = checkpoint().adapters;
  AdapterSet found = 0;
  for (size_t i = 0; i < names.size(); ++i) {
    if (name == names[i] || name == options_.loras[i].path) found |= AdapterSet{1} << i;
  }
  return found;
}

PreparedRequest Model::prepare(const Request& request, Index context) const {
  const InputProcessor& input = input_processor();
  const ModelConfig& sizes = config();
  return with_default_code(ErrorCode::kInvalidRequest, [&] {
    Prompt prompt = input.render(request, context);
    // Compiling the tools of a prompt that does not fit would be much work for nothing.
    if (prompt.tools) check_request({.prompt = prompt.tokens, .max_new_tokens = 0}, {.context = context}, sizes);
    PreparedRequest prepared = input.prepare(request, std::move(prompt));
    check_request(prepared.engine, {.context = context}, sizes);
    return prepared;
  });
}

}  // namespace tarn

#include "models/service/model.h"

#include "alloc/system.h"
#include "core/error.h"
#include "core/log.h"
#include "models/hub/locate.h"
#include "models/io/adapter.h"
#include "models/io/generation_config.h"
#include "models/io/open.h"

namespace tarn {

Model::Model(OpenOptions options, DownloadProgress progress)
    : options_(std::move(options)), path_(locate_model(options_.model, options_.need, progress)) {
  log::debug("model: {}", path_);
}

const Checkpoint& Model::checkpoint() const {
  return checkpoint_.get([&] {
    auto opened = std::make_unique<Checkpoint>(open_checkpoint(path_));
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
    auto opened = at_place(path_, [&] { return std::make_unique<Tokenizer>(open_vocabulary(path_)); });
    system_heap().trim();  // parsing leaves many times the tokenizer's size free in it
    return opened;
  });
}

const InputProcessor& Model::input_processor() const {
  return input_processor_.get([&] {
    return std::make_unique<InputProcessor>(
        name(), tokenizer(), read_generation_config(path_, tokenizer().vocabulary()), options_.chat_template);
  });
}

// LongRoPE's longer context changes short texts too, so it has to be asked for.
Index Model::default_context() const {
  const RopeConfig& rope = config().rope;
  return rope.long_freq_factors.empty() ? config().context : std::min(rope.original_context, config().context);
}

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
    PreparedRequest prepared = input.prepare(request, input.render(request));
    check_request(prepared.engine, {.context = context}, sizes);
    return prepared;
  });
}

}  // namespace tarn

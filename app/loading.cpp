#include "app/loading.h"

#include <algorithm>

#include "app/terminal/progress.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/log.h"
#include "models/io/adapter.h"

namespace tarn {

std::string locate_model(const std::string& name, Need need) {
  if (name.empty()) throw UsageError("--model is empty", "give it a .gguf file, a Hugging Face folder, or owner/repo");
  ProgressBar bar;
  std::string path = locate_model(
      name, need, [&](std::string_view file, Index done, Index total) { bar.show_transfer(file, done, total); });
  log::debug("model: {}", path);
  return path;
}

Checkpoint load_checkpoint(const std::string& path, const EngineFlags& flags) {
  Checkpoint checkpoint = open_checkpoint(path);
  for (const AdapterFlag& adapter : flags.adapters) {
    add_adapter(adapter.path, adapter.scale, checkpoint);
    if (std::ranges::count(checkpoint.adapters, checkpoint.adapters.back()) == 2)
      log::warn("two adapters are named {}; both are applied", checkpoint.adapters.back());
  }
  return checkpoint;
}

std::unique_ptr<Tokenizer> load_tokenizer(const std::string& path) {
  auto tokenizer = at_place(path, [&] { return std::make_unique<Tokenizer>(open_vocabulary(path)); });
  system_heap().trim();  // parsing leaves many times the tokenizer's size free in it
  return tokenizer;
}

RunnerOptions model_options(const EngineFlags& flags, const EngineOptions& engine) {
  RunnerOptions options = {*flags.kernels.front(),
                           flags.threads.front(),
                           {flags.preset, flags.resident_weights.value_or(kMaxBytes), flags.context}};
  if (flags.device.gpu)
    options.gpu = cuda::GraphOptions{flags.graphs.value_or(cuda::GraphMode::kFull), flags.graph_buckets}.for_steps_of(
        engine.longest_step());
  return options;
}

Index memory_limit(const EngineFlags& flags) {
  if (flags.memory_limit && !flags.device.gpu) return *flags.memory_limit;
  return std::min(flags.memory_limit.value_or(kUnlimited), flags.allocator.device->available_bytes());
}

EngineOptions engine_options(const EngineFlags& flags, const ModelConfig& config) {
  if (flags.context > config.context) {
    log::warn("-c {} is more than the context of {} that the model was trained for", flags.context, config.context);
  }
  // LongRoPE's longer context changes short texts too, so it has to be asked for.
  const Index usual = config.rope.long_freq_factors.empty() ? config.context : config.rope.original_context;
  return {.context = flags.context > 0 ? flags.context : std::min(usual, config.context),
          .max_num_batched_tokens = flags.max_num_batched_tokens,
          .max_num_seqs = flags.parallel.front(),
          .key_type = flags.key_type.value_or(flags.kv_types.front()),
          .value_type = flags.value_type.value_or(flags.kv_types.front())};
}

std::string text_path(const TextFlags& flags) {
  if (!flags.file && input_is_terminal())
    throw UsageError("there is no text", "give -p TEXT or -f FILE, or pipe it in");
  return flags.file.value_or("-");
}

std::string read_text(const TextFlags& flags) { return flags.prompt ? *flags.prompt : read_input(text_path(flags)); }

Tokenizer::Controls controls_of(const TextFlags& flags) {
  return flags.special ? Tokenizer::Controls::kAsTokens : Tokenizer::Controls::kAsText;
}

std::string_view kv_type_name(DType type) {
  const std::string_view name = layout_of(type).name;
  return name.substr(0, name.find('_'));
}

}  // namespace tarn

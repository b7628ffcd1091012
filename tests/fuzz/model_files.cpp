#include <cstring>

#include "models/io/adapter.h"
#include "models/io/generation_config.h"
#include "models/io/open.h"
#include "models/runtime/engine.h"
#include "models/runtime/memory_estimate.h"
#include "models/text/tokenizer/tokenizer.h"
#include "ops/cpu/cpu_backend.h"
#include "ops/cpu/isa.h"
#include "tests/fuzz/targets.h"

namespace tarn::fuzz {
namespace {

// The input is only a header, so that no effort goes into changing weights.
std::string with_weights(std::string header) {
  constexpr size_t kBytes = 256 << 10;
  return header.append(kBytes, '\x3B');  // modest numbers in every type
}

// Whatever has passed the checks must run.
void run_if_it_fits(const Checkpoint& checkpoint) {
  const RunnerOptions options = {cpu::make_backend_factory(cpu::best_kernels(), 1)};
  const EngineOptions limits = {.context = 8};
  const MemoryEstimate needs = MemoryEstimator(checkpoint, options).estimate(limits, false);
  if (needs.weights + needs.kv + needs.scratch > 64 * kMiB) return;
  Memory memory(choose_allocator("malloc"));
  const ModelRunner model(checkpoint, options, memory);
  Engine engine(model, limits);
  engine.submit({.prompt = {0, 0}, .max_new_tokens = 2});
  engine.finish([](const TokenEvent& /*event*/) {});
}

void use_tokenizer(const std::string& path, std::string_view text) {
  const Tokenizer tokenizer(open_vocabulary(path));
  read_generation_config(path, tokenizer.vocabulary());
  for (const auto controls : {Tokenizer::Controls::kAsText, Tokenizer::Controls::kAsTokens}) {
    const std::vector<Token> tokens = tokenizer.encode(text, controls, true);
    for (const Token token : tokens) require(tokenizer.vocabulary().has(token), "each token is in the vocabulary");
    tokenizer.decode(tokens, controls);
  }
}

void run_with_adapter(const std::string& path) {
  Checkpoint base = open_checkpoint(sound_model());
  add_adapter(path, 1, base);
  run_if_it_fits(base);
}

std::string safetensors_file(std::string_view header) {
  std::string prefix(sizeof(std::uint64_t), '\0');
  const std::uint64_t size = header.size();
  std::memcpy(prefix.data(), &size, sizeof size);
  return with_weights(prefix.append(header));
}

}  // namespace

// A model or an adapter.
void gguf(std::string_view input) {
  const std::string path = write("model.gguf", with_weights(std::string(input)));
  if (input.find("adapter.type") != std::string_view::npos) return run_with_adapter(path);
  run_if_it_fits(open_checkpoint(path));
}

// A config, a header, and perhaps an index; of a model or an adapter.
void safetensors(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 3);
  const bool is_adapter = parts[0].find("peft_type") != std::string_view::npos;
  write(is_adapter ? "adapter_config.json" : "config.json", parts[0]);
  if (!parts[2].empty()) write("model.safetensors.index.json", parts[2]);
  const char* name = is_adapter ? "adapter_model.safetensors" : parts[2].empty() ? "model.safetensors" : "shard";
  write(name, parts[1].starts_with('{') ? safetensors_file(parts[1]) : std::string(parts[1]));
  is_adapter ? run_with_adapter(folder()) : run_if_it_fits(open_checkpoint(folder()));
}

// A text; a GGUF or a tokenizer.json; and the latter's settings.
void tokenizer(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 3);
  if (parts[1].starts_with("GGUF")) return use_tokenizer(write("vocabulary.gguf", parts[1]), parts[0]);
  write("tokenizer.json", parts[1]);
  for (const char* name : {"tokenizer_config.json", "generation_config.json"}) {
    if (!parts[2].empty()) write(name, parts[2]);
  }
  use_tokenizer(folder(), parts[0]);
}

}  // namespace tarn::fuzz

#include "models/families/family.h"

// Llama, and the models that GGUF files under its name, such as Mistral and SmolLM2.
namespace tarn::llama {
namespace {

ModelConfig read(const ConfigReader& in) {
  return read_llama_like(in, {.hf_enabled = in.text({.hf = "model_type"}) == "mistral"});
}

}  // namespace

std::vector<Family> describe() {
  return {{.name = "llama", .aliases = {"mistral"}, .read = read, .layout = {.gguf_interleaves_qk = true}}};
}

}  // namespace tarn::llama

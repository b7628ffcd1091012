// Prints llama.cpp's log-probability of each token after the first, with an F32 KV cache, for write_logprobs.py.
//
//     llama_logprobs MODEL ID...

#include <llama-cpp.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

namespace {

double log_softmax(std::span<const float> logits, llama_token token) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  return logits[token] - largest - std::log(sum);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  std::vector<llama_token> ids;
  for (int i = 2; i < argc; ++i) ids.push_back(std::atoi(argv[i]));
  const auto count = static_cast<llama_pos>(ids.size());

  // llama.cpp logs the cause of each failure.
  llama_backend_init();
  const llama_model_ptr model(llama_model_load_from_file(argv[1], llama_model_default_params()));
  if (!model) return 1;
  llama_context_params settings = llama_context_default_params();
  settings.n_ctx = settings.n_batch = count;
  settings.n_threads = settings.n_threads_batch = 1;
  settings.type_k = settings.type_v = GGML_TYPE_F32;
  settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;  // which would round to F16
  const llama_context_ptr context(llama_init_from_model(model.get(), settings));
  if (!context) return 1;

  const llama_batch_ext_ptr batch(llama_batch_ext_init(context.get()));
  for (llama_pos position = 0; position < count; ++position) {
    if (llama_batch_ext_add_token(batch.get(), 0, ids[position]) < 0) return 1;
    llama_batch_ext_set_pos(batch.get(), position, &position);
    llama_batch_ext_set_output_logits(batch.get(), position, true);
  }
  if (llama_process(context.get(), LLAMA_PROCESS_TYPE_DECODE, batch.get()) != 0) return 1;

  const size_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model.get()));
  for (llama_pos i = 0; i + 1 < count; ++i)
    std::printf("%.4f\n", log_softmax({llama_get_logits_ith(context.get(), i), vocabulary}, ids[i + 1]));
}

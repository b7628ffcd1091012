#include "models/runtime/request.h"

#include <algorithm>

#include "core/error.h"

namespace tarn {

Index min_context(const EngineRequest& request) {
  Index added = request.max_new_tokens > 0 ? 1 : 0;
  for (const std::vector<Token>& continuation : request.continuations)
    added = std::max(added, std::ssize(continuation) + 1);
  return std::ssize(request.prompt) + added;
}

void check_request(const EngineRequest& request, const EngineOptions& options, const ModelConfig& config) {
  const Index size = std::ssize(request.prompt);
  if (size == 0) throw Error("the prompt is empty", "give it some text", ErrorCode::kInvalidRequest);
  if (min_context(request) > options.context) {
    throw Error(fmt::format("the prompt has {} tokens, which leaves no room{} in the context of {}", size,
                            request.continuations.empty() ? "" : " for the longest label", options.context),
                "shorten it, or raise the context size", ErrorCode::kContextLengthExceeded);
  }
  const auto check_token = [vocab_size = config.vocab_size](Token token) {
    if (token < 0 || token >= vocab_size)
      throw Error(fmt::format("the model has no token {}", token), fmt::format("use ids from 0 to {}", vocab_size - 1));
  };
  for (const Token token : request.prompt) check_token(token);
  for (const std::vector<Token>& continuation : request.continuations) std::ranges::for_each(continuation, check_token);
  for (const auto& [token, bias] : request.penalties.biases) check_token(token);
}

}  // namespace tarn

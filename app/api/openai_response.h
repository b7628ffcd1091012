#pragma once

#include "app/api/openai_request.h"
#include "app/commands/batch/stamp.h"

// The lines of an output, in OpenAI's format.
namespace tarn::batch {

struct Choice {
  using TopLogprobs = std::vector<std::pair<Token, double>>;  // the likeliest tokens, with their log-probabilities

  OutputProcessor reply;
  std::vector<TopLogprobs> top_logprobs = {};  // for each token, if asked for
};

std::string answer_line(const Stamp& stamp, const Entry& entry, const Task& task, const std::vector<Choice>& choices,
                        const Tokenizer& tokenizer);

std::string failure_line(const Stamp& stamp, const Entry& entry, const Error& failure);

// With its place.
std::string describe(const Entry& entry, const Error& failure);

}  // namespace tarn::batch

#pragma once

#include "app/commands/batch/stamp.h"
#include "app/api/openai_request.h"

// The lines of an output, in OpenAI's format.
namespace tarn::batch {

struct Choice {
  using Rivals = std::vector<std::pair<Token, double>>;  // the likeliest tokens, with their log-probabilities

  Reply reply;
  std::vector<Rivals> rivals = {};  // for each token, if asked for
};

std::string answer_line(const Stamp& stamp, const Entry& entry, const Task& task, const std::vector<Choice>& choices,
                        const Tokenizer& tokenizer);

std::string failure_line(const Stamp& stamp, const Entry& entry, const Failure& failure);

// With its place.
std::string describe(const Entry& entry, const Failure& failure);

}  // namespace tarn::batch

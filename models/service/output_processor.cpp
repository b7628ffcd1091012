#include "models/service/output_processor.h"

namespace tarn {

ReasoningParser::Text OutputProcessor::add(const TokenEvent& event) {
  finish_ = event.finish;
  const std::string bytes = has_end_token() ? "" : bytes_of(event.token);
  ids_.push_back(event.token);
  logprobs_.push_back(event.distribution.logprob(event.token));
  reused_ = event.reused;
  return keep(stream_.push(bytes));
}

std::string OutputProcessor::bytes_of(Token token) const {
  std::string bytes = spelling_in_answer(tokenizer_, token, controls_);
  const bool is_prefixed = is_turn_ && ids_.empty() && tokenizer_.vocabulary().space_prefix.at_start;
  if (is_prefixed && bytes.starts_with(' ')) bytes.erase(0, 1);
  return bytes;
}

ReasoningParser::Text OutputProcessor::keep(ReasoningParser::Text more) {
  text_.reasoning += more.reasoning;
  text_.answer += more.answer;
  return more;
}

}  // namespace tarn

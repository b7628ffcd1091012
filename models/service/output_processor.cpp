#include "models/service/output_processor.h"

#include <utility>

namespace tarn {

ReasoningParser::Text OutputProcessor::add(Token token) {
  std::string bytes = spelling_in_answer(tokenizer_, token, controls_);
  if (std::exchange(strips_space_, false) && bytes.starts_with(' ')) bytes.erase(0, 1);
  return parser_.push(bytes);
}

}  // namespace tarn

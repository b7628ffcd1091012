#include "models/text/chat/reasoning_budget.h"

namespace tarn {
namespace {

// The most tokens that a model gets beyond its budget, to finish a character or a closing tag that it has begun.
constexpr Index kMaxOverrun = 8;

// Where a header tells a call from the answer, the model has to choose it.
std::string closing_text(const ReasoningTags& tags, bool expects_tool_calls) {
  return expects_tool_calls ? std::string(tags.closes).append(tags.next_message_opens) : std::string(tags.to_answer);
}

}  // namespace

ReasoningBudget::ReasoningBudget(const Tokenizer& tokenizer, ReasoningParser parser, Tokenizer::Controls controls,
                                 Index max_tokens)
    : tokenizer_(&tokenizer),
      parser_(std::move(parser)),
      controls_(controls),
      closing_(tokenizer.encode_continuation(closing_text(tokenizer.reasoning_tags(), parser_.expects_tool_calls()))),
      tokens_left_(max_tokens) {}

std::optional<Token> ReasoningBudget::forced_token() const {
  if (closing_done_ > 0 || is_due()) return closing_[closing_done_];
  return {};
}

void ReasoningBudget::accept(Token token) {
  closing_done_ = token == forced_token() ? (closing_done_ + 1) % closing_.size() : 0;
  if (parser_.is_reasoning()) --tokens_left_;
  parser_.push(spelling_in_answer(*tokenizer_, token, controls_));
}

bool ReasoningBudget::is_due() const {
  return parser_.is_reasoning() && tokens_left_ <= (parser_.is_within_character_or_tag() ? -kMaxOverrun : 0);
}

}  // namespace tarn

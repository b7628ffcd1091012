#include "app/commands/chat/reply.h"

#include <utility>

#include "core/error.h"

namespace tarn::chat {

void Reply::follow(const Prompt& prompt, const Tokenizer& tokenizer, Tokenizer::Controls controls) {
  const bool is_open = prompt.continues_with == ReasoningParser::Part::kReasoning;
  if (std::exchange(starts_in_reasoning_, is_open) != is_open) forget_tokens();
  if (!tokens_.empty() || is_empty()) return;

  const auto add = [&](const std::vector<Token>& more) { tokens_.insert(tokens_.end(), more.begin(), more.end()); };
  const auto add_tag = [&](std::string_view tag) { add(tokenizer.encode_continuation(tag)); };
  const auto add_text = [&](const std::string& text) { add(tokenizer.encode(text, controls, /*bos=*/false)); };
  const ReasoningTags& tags = tokenizer.reasoning_tags();
  const bool has_reasoning = is_open || !text_.reasoning.empty();
  if (has_reasoning && !is_open) {
    add_tag(tags.opens);
    if (tags.to_answer.starts_with('\n')) add_tag("\n");  // such tags have lines of their own
  }
  if (!text_.reasoning.empty()) add_text(text_.reasoning);
  if (text_.answer.empty()) return;
  add_tag(has_reasoning ? tags.to_answer : tags.answer_opens);
  if (has_reasoning && !tags.has_headers()) add_tag("\n\n");
  add_text(text_.answer);
}

void Reply::resume(PreparedRequest& request) {
  EngineRequest& engine = request.engine;
  Completion replayed;
  for (const Token token : tokens_) {
    if (engine.constraint) {
      if (!engine.constraint->allows(token))
        throw Error("the answer so far does not follow the schema", "/retry it, or /set json-schema default");
      engine.constraint->accept(token);
    }
    if (engine.reasoning_budget) engine.reasoning_budget->accept(token);
    request.output.add(token, [&](Event event) { replayed.add(std::move(event)); });
  }
  if (request.output.found_stop_string())
    throw Error("the answer so far has a stop string in it", "/retry it, or /set stop default");
  if (!tokens_.empty() && engine.constraint && !engine.constraint->can_go_on())
    throw Error("the schema allows nothing more in this answer", "write another message");
  engine.prompt.insert(engine.prompt.end(), tokens_.begin(), tokens_.end());
  engine.penalties.answer_tokens_in_prompt = size();
  text_ = std::move(replayed.text);
}

void Reply::extend(const Completion& completion) {
  text_.reasoning += completion.text.reasoning;
  text_.answer += completion.text.answer;
  for (const Token token : completion.ids()) tokens_.push_back(token);
  is_complete_ = completion.has_stopped();
  is_interrupted_ = completion.finish_reason == FinishReason::kCancelled;
}

}  // namespace tarn::chat

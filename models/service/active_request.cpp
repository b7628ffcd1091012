#include "models/service/active_request.h"

namespace tarn {

ActiveRequest::ActiveRequest(const PreparedRequest& request, std::shared_ptr<EventQueue> events)
    : events_(std::move(events)),
      output_(request.output),
      labels_(request.labels),
      fields_(request.fields),
      top_logprobs_(request.top_logprobs),
      prompt_tokens_(request.prompt_tokens()),
      max_new_tokens_(request.engine.max_new_tokens) {}

ActiveRequest::~ActiveRequest() {
  if (events_) events_->close(event::Done{FinishReason::kCancelled, cached_tokens_.value_or(0)});
}

void ActiveRequest::report_progress(const Batch::Run& run, double share_done) {
  if (new_tokens_ > 0) return;
  cached_tokens_ = std::min(cached_tokens_.value_or(kUnlimited), run.first_position);
  const Index total = prompt_tokens_ - *cached_tokens_;
  const double computed =
      static_cast<double>(run.first_position - *cached_tokens_) + share_done * static_cast<double>(run.rows);
  events_->report({std::min(computed, static_cast<double>(total)), total});
}

std::optional<FinishReason> ActiveRequest::add(const TokenEvent& token, Index context) {
  cached_tokens_ = token.reused;
  if (labels_) {
    labels_->add(token.continuation, token.position - prompt_tokens_, token.distribution);
    return token.finish == Finish::kNotYet ? std::nullopt : std::optional(answer_with_label());
  }
  const auto with_logprob = [&](Token id) { return TokenLogprob{id, token.distribution.logprob(id)}; };
  event::Sampled sampled = {with_logprob(token.token), {}};
  for (const Token id : token.distribution.top(top_logprobs_)) sampled.top.push_back(with_logprob(id));
  if (token.position < prompt_tokens_) {
    events_->push(event::Scored{sampled.chosen, std::move(sampled.top)});
    return token.finish == Finish::kNotYet ? std::nullopt : std::optional(FinishReason::kLength);
  }
  events_->push(std::move(sampled));
  ++new_tokens_;
  if (token.finish == Finish::kEndToken) return FinishReason::kEndToken;

  if (fields_) fields_->add(token.token, token.distribution);
  output_.add(token.token, [&](Event event) { push_output(std::move(event)); });
  if (token.finish == Finish::kComplete || output_.found_stop_string()) return FinishReason::kStop;
  if (token.finish == Finish::kNotYet) return {};
  const bool wants_more = new_tokens_ < max_new_tokens_;
  return wants_more && token.position + 1 == context ? FinishReason::kContextFull : FinishReason::kLength;
}

// As if it had been sampled, and then what ends it, if that was scored.
FinishReason ActiveRequest::answer_with_label() {
  const Label& label = labels_->likeliest();
  for (size_t i = 0; i < label.tokens.size(); ++i)
    events_->push(event::Sampled{{label.tokens[i], label.logprobs[i]}, {}});
  events_->push(event::Text{label.text});
  if (!label.end) return FinishReason::kStop;
  events_->push(event::Sampled{{*label.end, label.logprobs.back()}, {}});
  return FinishReason::kEndToken;
}

void ActiveRequest::push_output(Event event) {
  if (std::holds_alternative<event::ToolCall>(event)) fields_.reset();  // its JSON is not the schema's
  events_->push(std::move(event));
}

Confidence ActiveRequest::confidence(FinishReason reason) const {
  Confidence all;
  if (!is_stop(reason)) return all;
  if (labels_) {
    for (size_t i = 0; const double share : labels_->shares())
      all.labels.push_back({labels_->labels()[i++].text, share});
  }
  if (fields_) {
    for (const auto& [name, share] : fields_->confidences()) all.fields.push_back({name, share});
  }
  return all;
}

void ActiveRequest::finish(FinishReason reason) {
  output_.finish([&](Event event) { push_output(std::move(event)); });
  // The text that was held back may complete a stop string.
  if (is_truncation(reason) && output_.found_stop_string()) reason = FinishReason::kStop;
  events_->close(event::Done{reason, cached_tokens_.value_or(0), output_.stop_string(), confidence(reason)});
}

}  // namespace tarn

#include "app/api/openai/responses.h"

#include "app/api/common/errors.h"
#include "app/api/common/json_writer.h"
#include "app/api/common/parts.h"
#include "app/api/openai/responses_request.h"

namespace tarn::api {
namespace {

struct ItemNames {
  std::string_view type;
  std::string_view id_prefix;
  std::string_view events;  // those that carry its text
};

ItemNames names_of(const Part& part) {
  if (part.kind == Part::Kind::kReasoning) return {"reasoning", "rs_", "reasoning_text"};
  if (part.kind == Part::Kind::kText) return {"message", "msg_", "output_text"};
  return {"function_call", "fc_", "function_call_arguments"};
}

std::string_view status_of(const Completion& answer) {
  if (!answer.has_ended()) return "in_progress";
  return answer.has_stopped() ? "completed" : "incomplete";
}

// Of the item that a response has come to. The limit may have cut off only what followed a call.
std::string_view status_of(const Completion& answer, const Part& last) {
  const bool is_whole_call = answer.has_ended() && last.kind == Part::Kind::kToolCall && OrderedJson::accept(last.text);
  return is_whole_call ? "completed" : status_of(answer);
}

// The one part of the content of a message or of a reasoning item.
OrderedJson content_part(const Part& part) {
  if (part.kind == Part::Kind::kReasoning) return object_of({{"type", "reasoning_text"}, {"text", part.text}});
  return object_of(
      {{"type", "output_text"}, {"text", part.text}, {"annotations", empty_list()}, {"logprobs", empty_list()}});
}

class OpenAiResponse final : public PartsExchange {
 public:
  OpenAiResponse(const Field& body, const CallContext& context) : PartsExchange(body, context) {
    ResponsesRequest read = read_responses_request(body, context);
    add_prompt(read.request, context);
    namespaced_ = std::move(read.namespaced);
    repeated_ = std::move(read.repeated);
  }

  OrderedJson whole(std::span<const Completion> completions) const override {
    return response(completions, parts_of(completions[0]));
  }

  std::string open() override {
    const std::string first = response_event("response.created", so_far());
    return first + keep_alive();
  }

  std::string close() override {
    return response_event(fmt::format("response.{}", status_of(streamed()[0])), so_far());
  }

  // OpenAI's SDKs raise an event that has an "error" member, and Codex CLI reports a response that has failed.
  std::string fail(const Error& error) override {
    const OrderedJson details = error_body(error, Dialect::kOpenAi)["error"];
    const std::string first = numbered("error", object_of({{"code", details["code"]},
                                                           {"message", details["message"]},
                                                           {"param", details["param"]},
                                                           {"error", details}}));
    OrderedJson failed = so_far();
    failed["status"] = "failed";
    failed["error"] = object_of({{"code", "server_error"}, {"message", details["message"]}});
    return first + response_event("response.failed", std::move(failed));
  }

  // A client that times the wait for its next event never sees a comment.
  std::string keep_alive() override { return response_event("response.in_progress", so_far()); }

 private:
  std::string begin_part(Index index, const Part& part) override {
    OrderedJson begun = item(index, part, "in_progress");
    if (part.kind != Part::Kind::kToolCall) begun["content"].clear();
    std::string events = item_event("response.output_item.added", index, std::move(begun));
    if (part.kind != Part::Kind::kToolCall)
      events += part_event("response.content_part.added", index, part, object_of({{"part", content_part(part)}}));
    return events;
  }

  std::string extend_part(Index index, const Part& part, const std::string& more) override {
    return text_event("delta", index, part, object_of({{"delta", more}}));
  }

  std::string end_part(Index index, const Part& part) override {
    const bool is_call = part.kind == Part::Kind::kToolCall;
    std::string events = text_event("done", index, part, object_of({{is_call ? "arguments" : "text", part.text}}));
    if (!is_call)
      events += part_event("response.content_part.done", index, part, object_of({{"part", content_part(part)}}));
    const Completion& answer = streamed()[0];
    const std::string_view status = answer.has_ended() ? status_of(answer, part) : "completed";
    return events + item_event("response.output_item.done", index, item(index, part, status));
  }

  // The `stage` is "delta" or "done".
  std::string text_event(std::string_view stage, Index index, const Part& part, OrderedJson data) {
    if (part.kind == Part::Kind::kText) data["logprobs"] = empty_list();
    const std::string type = fmt::format("response.{}.{}", names_of(part).events, stage);
    return part_event(type, index, part, std::move(data));
  }

  std::string part_event(std::string_view type, Index index, const Part& part, OrderedJson data) {
    data["item_id"] = item_id(index, part);
    data["output_index"] = index;
    if (part.kind != Part::Kind::kToolCall) data["content_index"] = 0;
    return numbered(type, std::move(data));
  }

  std::string item_event(std::string_view type, Index index, OrderedJson whole_item) {
    return numbered(type, object_of({{"output_index", index}, {"item", std::move(whole_item)}}));
  }

  std::string response_event(std::string_view type, OrderedJson whole_response) {
    return numbered(type, object_of({{"response", std::move(whole_response)}}));
  }

  std::string numbered(std::string_view type, OrderedJson data) {
    data["sequence_number"] = events_sent_++;
    return typed_event(type, std::move(data));
  }

  OrderedJson so_far() const { return response(streamed(), streamed_parts()); }

  OrderedJson response(std::span<const Completion> completions, std::span<const Part> parts) const {
    const std::string_view status = status_of(completions[0]);
    OrderedJson output = empty_list();
    for (const Part& part : parts)
      output.push_back(
          item(std::ssize(output), part, &part == &parts.back() ? status_of(completions[0], part) : "completed"));
    OrderedJson all = object_of({{"id", response_id("resp_")},
                                 {"object", "response"},
                                 {"created_at", created()},
                                 {"model", model_name()},
                                 {"status", status},
                                 {"error", nullptr},
                                 {"incomplete_details", nullptr},
                                 {"output", std::move(output)},
                                 {"usage", completions[0].has_ended() ? usage_object(completions) : nullptr}});
    if (status == "incomplete") all["incomplete_details"] = object_of({{"reason", "max_output_tokens"}});
    all.update(repeated_);
    return all;
  }

  std::string item_id(Index index, const Part& part) const { return part_id(names_of(part).id_prefix, 0, index); }

  OrderedJson item(Index index, const Part& part, std::string_view status) const {
    OrderedJson all = object_of({{"id", item_id(index, part)}, {"type", names_of(part).type}, {"status", status}});
    if (part.kind == Part::Kind::kReasoning) all["summary"] = empty_list();
    if (part.kind == Part::Kind::kText) all["role"] = "assistant";
    if (part.kind != Part::Kind::kToolCall) {
      all["content"] = list_of(content_part(part));
      return all;
    }
    all.update(object_of({{"call_id", part_id("call_", 0, index)}, {"name", part.name}, {"arguments", part.text}}));
    if (const auto found = namespaced_.find(part.name); found != namespaced_.end())
      all.update(object_of({{"namespace", found->second.space}, {"name", found->second.name}}));
    return all;
  }

  OrderedJson usage_object(std::span<const Completion> completions) const {
    const Usage tokens = usage(completions);
    const Index reasoning = std::ssize(tokenizer().encode_continuation(completions[0].text.reasoning));
    return object_of(
        {{"input_tokens", tokens.prompt},
         {"input_tokens_details", object_of({{"cached_tokens", tokens.cached}, {"cache_write_tokens", 0}})},
         {"output_tokens", tokens.generated},
         {"output_tokens_details", object_of({{"reasoning_tokens", std::min(reasoning, tokens.generated)}})},
         {"total_tokens", tokens.prompt + tokens.generated}});
  }

  std::map<std::string, NamespacedFunction> namespaced_;
  OrderedJson repeated_;
  Index events_sent_ = 0;
};

}  // namespace

std::unique_ptr<Exchange> read_response(const OrderedJson& body, const CallContext& context) {
  return std::make_unique<OpenAiResponse>(Field(body), context);
}

}  // namespace tarn::api

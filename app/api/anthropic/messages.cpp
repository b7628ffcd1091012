#include "app/api/anthropic/messages.h"

#include "app/api/anthropic/messages_request.h"
#include "app/api/common/errors.h"
#include "app/api/common/json_writer.h"
#include "app/api/common/parts.h"

namespace tarn::api {
namespace {

// Empty until it has ended.
std::string_view stop_reason(const Completion& answer) {
  if (!answer.has_ended()) return "";
  if (answer.finish_reason == FinishReason::kContextFull) return "model_context_window_exceeded";
  if (!answer.has_stopped()) return "max_tokens";
  if (!answer.tool_calls.empty()) return "tool_use";
  return answer.stop_string.empty() ? "end_turn" : "stop_sequence";
}

OrderedJson stop_members(const Completion& answer) {
  const std::string_view reason = stop_reason(answer);
  return object_of({{"stop_reason", text_or_null(reason)},
                    {"stop_sequence", text_or_null(reason == "stop_sequence" ? answer.stop_string : "")}});
}

// It has to be an object, even for a call that has only begun or was cut off.
OrderedJson tool_input(const std::string& arguments) {
  if (!OrderedJson::accept(arguments)) return OrderedJson::object();
  return at_place("the arguments of the model's call", [&] { return parse_user_json(arguments); });
}

class AnthropicMessage final : public PartsExchange {
 public:
  AnthropicMessage(const Field& body, const CallContext& context) : PartsExchange(body, context) {
    add_prompt(read_messages_request(body, context), context);
  }

  OrderedJson whole(std::span<const Completion> completions) const override {
    OrderedJson content = empty_list();
    for (const Part& part : parts_of(completions[0])) content.push_back(block(std::ssize(content), part));
    OrderedJson message = object_of({{"id", response_id("msg_")},
                                     {"type", "message"},
                                     {"role", "assistant"},
                                     {"model", model_name()},
                                     {"content", std::move(content)},
                                     {"usage", usage_object(completions)}});
    message.update(stop_members(completions[0]));
    return message;
  }

  std::string open() override { return typed_event("message_start", object_of({{"message", whole(streamed())}})); }

  std::string close() override {
    return typed_event("message_delta",
                       object_of({{"delta", stop_members(streamed()[0])}, {"usage", usage_object(streamed())}})) +
           typed_event("message_stop", {});
  }

  std::string fail(const Error& error) override { return typed_event("error", error_body(error, Dialect::kAnthropic)); }

  std::string keep_alive() override { return typed_event("ping", {}); }

 private:
  std::string begin_part(Index index, const Part& part) override {
    return typed_event("content_block_start", object_of({{"index", index}, {"content_block", block(index, part)}}));
  }

  std::string extend_part(Index index, const Part& part, const std::string& more) override {
    const auto delta = [&](std::string_view type, std::string_view key) {
      return typed_event("content_block_delta",
                         object_of({{"index", index}, {"delta", object_of({{"type", type}, {key, more}})}}));
    };
    if (part.kind == Part::Kind::kReasoning) return delta("thinking_delta", "thinking");
    return part.kind == Part::Kind::kText ? delta("text_delta", "text") : delta("input_json_delta", "partial_json");
  }

  std::string end_part(Index index, const Part& /*part*/) override {
    return typed_event("content_block_stop", object_of({{"index", index}}));
  }

  OrderedJson block(Index index, const Part& part) const {
    if (part.kind == Part::Kind::kReasoning)
      return object_of({{"type", "thinking"}, {"thinking", part.text}, {"signature", ""}});
    if (part.kind == Part::Kind::kText) return object_of({{"type", "text"}, {"text", part.text}});
    return object_of({{"type", "tool_use"},
                      {"id", part_id("toolu_", 0, index)},
                      {"name", part.name},
                      {"input", tool_input(part.text)}});
  }

  // Here the three counts of input add up to the prompt.
  OrderedJson usage_object(std::span<const Completion> completions) const {
    const Usage tokens = usage(completions);
    return object_of({{"input_tokens", tokens.prompt - tokens.cached},
                      {"cache_creation_input_tokens", 0},
                      {"cache_read_input_tokens", tokens.cached},
                      {"output_tokens", tokens.generated}});
  }
};

}  // namespace

std::unique_ptr<Exchange> read_message(const OrderedJson& body, const CallContext& context) {
  return std::make_unique<AnthropicMessage>(Field(body), context);
}

// A client counts in order to learn whether a prompt fits, so one that does not is counted too.
std::unique_ptr<Exchange> read_token_count(const OrderedJson& body, const CallContext& context) {
  const Request request = read_messages_request(Field(body), context);
  return answer_at_once(object_of({{"input_tokens", context.model.prepare(request, kUnlimited).prompt_tokens()}}));
}

}  // namespace tarn::api

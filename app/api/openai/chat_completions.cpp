#include "app/api/openai/chat_completions.h"

#include "app/api/common/conversation.h"
#include "app/api/common/json_writer.h"
#include "app/api/openai/choices.h"
#include "models/service/messages.h"

namespace tarn::api {
namespace {

// Whatever else a message has is left for the template.
OrderedJson read_chat_message(const Field& message) {
  OrderedJson read = message.json();
  if (message["content"].is_given()) read["content"] = text_of_content(message["content"]);
  if (message["reasoning"].json().is_string() && !message["reasoning_content"].is_given())
    read["reasoning_content"] = message["reasoning"].text();
  if (message["tool_calls"].json().empty()) return read;
  for (const Field& call : message["tool_calls"].items()) call.object();
  return read;
}

ToolChoice read_chat_tool_choice(const Field& choice) {
  if (!choice.is_given()) return {};
  if (!choice.json().is_object()) return {read_tool_mode(choice)};
  if (choice["type"].one_of({"function", "allowed_tools"}) == "function")
    return {ToolChoice::Mode::kRequired, {choice["function"]["name"].text()}, /*parallel=*/false};
  const Field allowed = choice["allowed_tools"];
  std::vector<std::string> names;
  for (const Field& tool : allowed["tools"].items()) {
    if (tool["type"].text() == "function") names.push_back(tool["function"]["name"].text());
  }
  return choice_among(std::move(names), allowed["mode"]);
}

// vLLM asks with a field of the body, and Mistral and DeepSeek with one of the message.
bool asks_to_continue(const Field& body) {
  const Field messages = body["messages"];
  const bool continues = at_place(messages.path(), [&] { return ends_with_prefix(messages.json()); }) ||
                         body["continue_final_message"].flag_or(false);
  if (const Field opens = body["add_generation_prompt"]; continues && opens.flag_or(false))
    opens.fail("it begins a new message, but the last one is to be continued", "give false, or remove it");
  return continues;
}

// The model goes on from wherever the template ends the last message.
void leave_out_generation_prompt(Settings& settings) {
  Settings variable;
  variable.chat_template_kwargs = {R"({"add_generation_prompt":false})"};
  settings = settings.overridden_by(variable);
}

ChatInput read_chat(const Field& body, const CallContext& context) {
  const Field messages = body["messages"];
  at_place(messages.path(), [&] { check_messages(messages.json()); });
  ChatInput chat = {empty_list(), context.defaults.system_prompt};
  for (const Field& message : messages.items()) chat.messages.push_back(read_chat_message(message));
  if (chat.messages.empty()) messages.fail("the list is empty", "give it a user's message");
  chat.continues_last_message = asks_to_continue(body);

  for (const Field& tool : body["tools"].items()) {
    if (const std::string& type = tool["type"].text(); type != "function") {
      report_left_out("tools", type, context);
    } else {
      add_tool(chat, tool["function"]["name"].text(), tool["function"], tool["function"]["parameters"]);
    }
  }
  chat.tool_choice = read_chat_tool_choice(body["tool_choice"]);
  if (!body["parallel_tool_calls"].flag_or(true)) chat.tool_choice.parallel = false;
  return chat;
}

// Clients differ on the name.
void set_reasoning(OrderedJson& message, const std::string& text) {
  message["reasoning_content"] = text;
  message["reasoning"] = text;
}

class ChatCompletion final : public ChoicesExchange {
 public:
  ChatCompletion(const Field& body, const CallContext& context)
      : ChoicesExchange(body, context, {"chatcmpl-", "chat.completion", "chat.completion.chunk"},
                        {"messages", "tools", "tool_choice", "continue_final_message", "add_generation_prompt"}) {
    Request request = read_request(body, context);
    const ChatInput& chat = request.input.emplace<ChatInput>(read_chat(body, context));
    if (!chat.continues_last_message && !body["add_generation_prompt"].flag_or(true))
      leave_out_generation_prompt(request.settings);
    cursors_.assign(choices(), TokenCursor(add_prompt(request, context).engine.end_tokens));
  }

  std::string open() override {
    std::string chunks;
    for (Index i = 0; i < choices(); ++i)
      chunks += delta_chunk(i, object_of({{"role", "assistant"}, {"content", nullptr}}));
    return chunks;
  }

 private:
  OrderedJson whole_choice(Index index, const Completion& answer) const override {
    OrderedJson message = make_message("assistant", answer.text.answer);
    if (answer.text.answer.empty() && !answer.tool_calls.empty()) message["content"] = nullptr;
    if (!answer.text.reasoning.empty()) set_reasoning(message, answer.text.reasoning);
    message["refusal"] = nullptr;
    for (Index i = 0; i < std::ssize(answer.tool_calls); ++i)
      message["tool_calls"].push_back(tool_call(index, i, answer.tool_calls[i]));
    return make_choice(index, "message", std::move(message), logprobs(text_tokens(answer)), answer);
  }

  std::string on_event(Index request, const Event& event) override {
    const Completion& answer = streamed()[request];
    const auto set_call = [&](OrderedJson& delta, OrderedJson call) {
      call["index"] = answer.tool_calls.size() - 1;
      delta["tool_calls"] = list_of(std::move(call));
    };
    OrderedJson delta = OrderedJson::object();
    if (const auto* text = std::get_if<event::Text>(&event)) {
      delta["content"] = text->text;
    } else if (const auto* reasoning = std::get_if<event::Reasoning>(&event)) {
      set_reasoning(delta, reasoning->text);
    } else if (std::holds_alternative<event::ToolCall>(event)) {
      set_call(delta, tool_call(request, std::ssize(answer.tool_calls) - 1, answer.tool_calls.back()));
    } else if (const auto* arguments = std::get_if<event::ToolArguments>(&event)) {
      set_call(delta, object_of({{"function", object_of({{"arguments", arguments->text}})}}));
    } else if (!answer.has_ended()) {
      return "";
    } else if (answer.text.answer.empty() && answer.tool_calls.empty()) {
      delta["content"] = "";  // as the whole message has it, and not null
    }
    return delta_chunk(request, std::move(delta));
  }

  std::string delta_chunk(Index request, OrderedJson delta) {
    const Completion& answer = streamed()[request];
    return chunk(make_choice(request, "delta", std::move(delta), logprobs(cursors_[request].advance(answer)), answer));
  }

  OrderedJson tool_call(Index request, Index index, const Completion::ToolCall& call) const {
    return object_of({{"id", part_id("call_", request, index)},
                      {"type", "function"},
                      {"function", object_of({{"name", call.name}, {"arguments", call.arguments}})}});
  }

  OrderedJson logprobs(std::span<const event::Sampled> tokens) const {
    if (!wants_logprobs()) return nullptr;
    OrderedJson content = empty_list();
    for (const event::Sampled& sampled : tokens) {
      OrderedJson top = empty_list();
      for (const TokenLogprob& other : sampled.top) top.push_back(describe(other));
      content.emplace_back(describe(sampled.chosen))["top_logprobs"] = std::move(top);
    }
    return object_of({{"content", std::move(content)}, {"refusal", nullptr}});
  }

  OrderedJson describe(const TokenLogprob& one) const {
    const std::string bytes = tokenizer().piece(one.token, Tokenizer::Controls::kAsTokens);
    return object_of({{"token", to_valid_utf8(bytes)}, {"logprob", one.logprob}, {"bytes", list_of_bytes(bytes)}});
  }

  std::vector<TokenCursor> cursors_;  // one for each choice
};

}  // namespace

std::unique_ptr<Exchange> read_chat_completion(const OrderedJson& body, const CallContext& context) {
  return std::make_unique<ChatCompletion>(Field(body), context);
}

}  // namespace tarn::api

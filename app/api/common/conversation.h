#pragma once

#include "app/api/common/field.h"

// The messages and tools of any API, in the one form that the service takes: that of OpenAI's chat completions.
namespace tarn::api {

// A string, or the text of a list of parts, a line each. Throws for a part that is no text, such as an image.
std::string text_of_content(const Field& content);
std::string text_of_part(const Field& part);

// The one of these that it is, in any letter case.
std::string read_role(const Field& role, std::initializer_list<std::string_view> roles);

// Builds messages from a flat list of what was said. Neighbours of one role become one message, since many templates
// insist that roles alternate.
class Conversation {
 public:
  void add_text(std::string_view role, std::string_view text);
  void add_reasoning(std::string_view text);
  void add_tool_call(std::string_view id, std::string_view name, std::string_view arguments);
  void add_tool_result(std::string_view id, std::string_view text);

  // Throws, at the `source` of the messages, if there are none.
  ChatInput finish(const Field& source, const CallContext& context);

 private:
  OrderedJson& message_of(std::string_view role);

  OrderedJson messages_ = OrderedJson::array();
};

// Offers a function that has its description and `strict` in `tool`.
void add_tool(ChatInput& chat, std::string_view name, const Field& tool, const Field& parameters);

// For a tool or an item of a type that tarn cannot use, such as a web search.
void report_left_out(std::string_view list, std::string_view type, const CallContext& context);

// "auto", "none" or "required".
ToolChoice::Mode read_tool_mode(const Field& mode);

// OpenAI's allowed_tools, of which these are the functions.
ToolChoice choice_among(std::vector<std::string> names, const Field& mode);

}  // namespace tarn::api

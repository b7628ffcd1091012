#include "models/text/chat/chat_template.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/strings.h"
#include "models/text/chat/message.h"

namespace tarn {
namespace {

template <class Work>
auto explaining_errors(std::string_view origin, const Work& work) {
  try {
    return work();
  } catch (const jinja::Raised& refusal) {
    throw Error(fmt::format("{} refuses these messages: {}", origin, refusal.cause()),
                "change them, or give another template", ErrorCode::kBadChatTemplate);
  } catch (const Error& error) {
    throw Error(At(fmt::format("{}, {}", origin, error.place())), error.cause(), "give another template",
                ErrorCode::kBadChatTemplate);
  }
}

// Templates know earlier reasoning by two names, and clients send it by three.
void alias_reasoning(OrderedJson& message) {
  for (const char* name : kReasoningKeys) {
    if (!message.contains(name) || message[name].is_null()) continue;
    OrderedJson aliased = {{"thinking", message[name]}};
    aliased.update(message);
    aliased["reasoning_content"] = message[name];
    message = std::move(aliased);
    return;
  }
}

}  // namespace

ChatTemplate::ChatTemplate(std::string source, std::string origin, std::map<std::string, std::string> special_tokens)
    : source_(std::move(source)),
      origin_(std::move(origin)),
      special_tokens_(std::move(special_tokens)),
      template_(explaining_errors(origin_, [&] { return jinja::Template(source_); })) {}

jinja::Rendering ChatTemplate::render(OrderedJson given, const std::tm& date) const {
  for (OrderedJson& message : given["messages"]) alias_reasoning(message);
  const auto render_with = [&](OrderedJson ours) {
    for (const auto& [name, text] : special_tokens_) ours[name] = text;
    ours["add_generation_prompt"] = true;
    for (const auto& variable : given.items()) ours.erase(variable.key());
    return template_.render({ours, given, date});
  };
  return explaining_errors(origin_, [&] {
    try {
      return render_with({{"tools", nullptr}, {"documents", nullptr}});
    } catch (const jinja::Raised&) {
      throw;
    } catch (const Error&) {
      // A template for tool use loops over them unchecked, which fails on None but not on an undefined name.
      return render_with(OrderedJson::object());
    }
  });
}

bool opens_reasoning(const jinja::Rendering& prompt, std::string_view tag) {
  const std::string_view text = trim_right(prompt.text);
  return text.ends_with(tag) && !prompt.is_quoted[text.size() - 1];
}

void begin_answer(jinja::Rendering& prompt, std::string_view text, const ReasoningTags& tags) {
  if (opens_reasoning(prompt, tags.opens))
    prompt.text.append(tags.to_answer).append(tags.has_headers() ? "" : "\n\n");
  else
    prompt.text += tags.answer_opens;
  prompt.is_quoted.resize(prompt.text.size(), false);
  prompt.text += text;
  prompt.is_quoted.resize(prompt.text.size(), true);
}

}  // namespace tarn

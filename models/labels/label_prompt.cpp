#include "models/labels/label_prompt.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/error.h"
#include "core/strings.h"
#include "models/text/chat/message.h"

namespace tarn {
namespace {

// A label changes only the last tokens of a prompt, so only this much of it is tokenized again for each.
constexpr size_t kPromptTailBytes = 128;

jinja::Rendering slice_of(const jinja::Rendering& whole, size_t first, size_t end) {
  return {whole.text.substr(first, end - first), {whole.is_quoted.begin() + first, whole.is_quoted.begin() + end}};
}

// Found by rendering a short exchange. Empty if the template's answers do not begin with its generation prompt.
jinja::Rendering answer_opening(const ChatTemplate& chat_template, OrderedJson variables, const std::tm& date) {
  constexpr std::string_view kAnswer = "zq7answer";
  try {
    variables["messages"] = OrderedJson::array({{{"role", "user"}, {"content", "x"}}});
    const std::string asked = chat_template.render(variables, date).text;
    variables["messages"].push_back({{"role", "assistant"}, {"content", kAnswer}});
    variables["add_generation_prompt"] = false;
    const jinja::Rendering answered = chat_template.render(std::move(variables), date);
    const size_t answer = answered.text.find(kAnswer, asked.size());
    if (!answered.text.starts_with(asked) || answer == std::string::npos) return {};
    return slice_of(answered, asked.size(), answer);
  } catch (const Error&) {
    return {};
  }
}

// Nothing if the tokens that would have to go are not the prompt's last.
std::optional<std::vector<Label>> labels_after(const Tokenizer& tokenizer, const jinja::Rendering& tail,
                                               std::vector<Token>& prompt, std::string_view gap,
                                               std::span<const std::string> texts) {
  const std::vector<Token> alone = tokenizer.encode_quoting(tail.text, tail.is_quoted);
  Index shared = std::ssize(alone);
  std::vector<Label> labels;
  for (const std::string& text : texts) {
    jinja::Rendering joined = tail;
    joined.is_quoted.resize(joined.text.append(gap).append(text).size(), true);
    labels.push_back({text, tokenizer.encode_quoting(joined.text, joined.is_quoted)});
    shared = std::min(shared, common_prefix(alone, labels.back().tokens));
  }
  const std::span<const Token> merged = std::span(alone).subspan(shared);
  if (merged.size() > prompt.size() || !std::ranges::equal(merged, std::span(prompt).last(merged.size()))) return {};
  prompt.resize(prompt.size() - merged.size());
  for (Label& label : labels) label.tokens.erase(label.tokens.begin(), label.tokens.begin() + shared);
  return labels;
}

}  // namespace

void show_schema(OrderedJson& messages, std::string_view schema) {
  const std::string instruction = fmt::format("Answer in JSON that follows this JSON Schema:\n{}", schema);
  if (!messages.empty() && is_system(messages[0])) return append_paragraph(messages[0]["content"], instruction);
  if (messages.empty() || messages[0]["role"] != "user")
    messages.insert(messages.begin(), OrderedJson{{"role", "user"}, {"content", ""}});
  OrderedJson content = instruction;
  append_paragraph(content, messages[0]["content"].get_ref<const std::string&>());
  messages[0]["content"] = std::move(content);
}

void open_answer(jinja::Rendering& prompt, const ChatTemplate& chat_template, OrderedJson variables,
                 const std::tm& date, const ReasoningTags& tags) {
  const jinja::Rendering opening = answer_opening(chat_template, std::move(variables), date);
  prompt.text += opening.text;
  prompt.is_quoted.insert(prompt.is_quoted.end(), opening.is_quoted.begin(), opening.is_quoted.end());
  if (opens_reasoning(prompt, tags.opens) || !prompt.text.ends_with(tags.answer_opens)) begin_answer(prompt, "", tags);
}

std::string_view gap_before_label(const Tokenizer& tokenizer, std::span<const Token> prompt) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  if (prompt.empty() || !vocabulary.has(prompt.back())) return "";
  const std::string last = tokenizer.piece(prompt.back(), Tokenizer::Controls::kAsText);
  const bool is_special = last.empty() || vocabulary.pieces[prompt.back()].kind == Vocabulary::Kind::kUserDefined;
  return is_special || contains(kWhiteSpace, last.back()) ? "" : " ";
}

std::vector<Label> tokenize_labels(const Tokenizer& tokenizer, const jinja::Rendering& prompt,
                                   std::vector<Token>& tokens, std::string_view gap,
                                   std::span<const std::string> texts) {
  const size_t size = prompt.text.size();
  for (const size_t first : {size - std::min(size, kPromptTailBytes), size_t{0}}) {
    if (auto labels = labels_after(tokenizer, slice_of(prompt, first, size), tokens, gap, texts))
      return std::move(*labels);
  }
  throw Error("the labels cannot follow the prompt's last tokens", "give the prompt as text",
              ErrorCode::kInvalidRequest);
}

std::vector<Token> line_end_tokens(const Tokenizer& tokenizer) {
  std::vector<Token> ends;
  for (Token token = 0; tokenizer.vocabulary().has(token); ++token) {
    const std::string text = tokenizer.piece(token, Tokenizer::Controls::kAsText);
    if (text.starts_with('\n') || text.starts_with('\r') || contains(tokenizer.vocabulary().end_tokens, token))
      ends.push_back(token);
  }
  return ends;
}

}  // namespace tarn

#include <nlohmann/json.hpp>
#include <random>

#include "models/grammar/schema/grammar_cache.h"
#include "models/io/common/user_json.h"
#include "models/io/open.h"
#include "models/text/chat/chat_template.h"
#include "tests/fuzz/targets.h"

namespace tarn::fuzz {

void jinja(std::string_view input) {
  static const OrderedJson variables = OrderedJson::parse(R"({"enable_thinking": true, "messages": [
      {"role": "system", "content": " Be brief. "}, {"role": "user", "content": "Größe <s> 猫\n"},
      {"role": "assistant", "content": "<think>a</think>b", "tool_calls": [{"name": "f", "arguments": {"x": [1.5, null]}}]},
      {"role": "user", "content": [{"type": "text", "text": "More"}]}]})");
  const std::tm date = {.tm_mday = 1, .tm_year = 125};
  const jinja::Rendering prompt =
      ChatTemplate(std::string(input), "it", {{"bos_token", "<s>"}}).render(variables, date);
  require(prompt.is_quoted.size() == prompt.text.size(), "each byte is marked as quoted or not");
}

// Answers at random within the schema.
void schema(std::string_view input) {
  static const Tokenizer tokenizer(open_vocabulary(sound_model()));
  static grammar::GrammarCache grammars(tokenizer);
  grammar::GrammarMatcher constraint = grammars.matcher(parse_user_json(input).dump(), grammar::Reasoning::kNone);
  std::minstd_rand random(input.size());
  std::string text;
  for (int step = 0; step < 40 && constraint.can_go_on(); ++step) {
    std::vector<float> logits(tokenizer.vocabulary().pieces.size());
    for (float& logit : logits) logit = static_cast<float>(random() % 4096);
    for (const Token end : tokenizer.vocabulary().end_tokens) logits[end] = -1;
    constraint.restrict(logits);
    const auto token = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
    constraint.accept(token);
    text += tokenizer.piece(token, Tokenizer::Controls::kAsText);
  }
  require(!constraint.is_satisfied() || OrderedJson::accept(text), "a finished answer is JSON");
}

}  // namespace tarn::fuzz

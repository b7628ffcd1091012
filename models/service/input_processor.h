#pragma once

#include <mutex>
#include <set>

#include "models/grammar/schema/grammar_cache.h"
#include "models/service/lazy.h"
#include "models/service/request.h"
#include "models/text/chat/chat_template.h"
#include "models/text/chat/generation_config.h"
#include "models/tools/template_support.h"

namespace tarn {

// A chat template in place of the model's own.
struct TemplateOverride {
  std::string name;  // for errors
  std::string source;
};

// A request's input, rendered and tokenized.
struct Prompt {
  std::string text;
  std::vector<Token> tokens;
  ReasoningParser::Part continues_with = ReasoningParser::Part::kAnswer;
  bool is_chat = false;
  bool may_reason = false;  // the model may yet open its reasoning
  bool has_begun_answer = false;
  std::shared_ptr<const tools::ToolSet> tools = {};  // null unless it may call one
  std::vector<bool> is_quoted = {};                  // for each byte of a chat's text
};

// The one place that normalizes messages, renders the chat template, tokenizes, and applies default settings. Any
// number of threads may use it at once.
class InputProcessor {
 public:
  // `model_name` is for errors. The tokenizer must outlive it.
  InputProcessor(std::string model_name, const Tokenizer& tokenizer, GenerationConfig generation_config,
                 std::optional<TemplateOverride> template_override);

  // These settings over the model's own, and today's date.
  Settings with_defaults(const Settings& settings) const;

  // The model's own, or empty.
  std::string system_prompt() const { return generation_config_.system_prompt.value_or(""); }

  // Throws if there is none, or if it cannot be parsed. A model without one can still continue a raw text.
  const ChatTemplate& chat_template() const;

  // Warns of each of these settings that will not do what it says, unless it has already.
  void warn_of_unused(const Settings& settings) const;

  // Throws kContextLengthExceeded, without tokenizing it all, if the prompt is far longer than `context`.
  // With a memo, a chat is tokenized only from where it differs from the one before.
  Prompt render(const Request& request, Index context = kUnlimited, Tokenizer::Memo* memo = nullptr) const;
  // `prompt` is what render() gave for this request.
  PreparedRequest prepare(const Request& request, Prompt prompt) const;

 private:
  void warn_once(const std::string& warning) const;
  Prompt render_chat(const ChatInput& chat, const Request& request, Index context, Tokenizer::Memo* memo) const;
  OrderedJson messages_of(const ChatInput& chat) const;
  jinja::Rendering render_messages(const OrderedJson& variables, const std::vector<tools::Tool>& offered,
                                   bool has_tools, const std::tm& date) const;
  const tools::TemplateSupport& support() const;
  PreparedRequest prepare_labels(const Request& request, Prompt prompt) const;
  std::vector<Token> end_tokens_for(const Prompt& prompt, const Settings& settings) const;
  std::optional<grammar::GrammarMatcher> matcher_for(const Prompt& prompt, const Settings& settings) const;
  std::optional<ReasoningBudget> budget_for(const Prompt& prompt, const Settings& settings,
                                            TokenizerOptions options) const;
  ReasoningParser parser_for(const Prompt& prompt, std::vector<std::string> stops) const;
  OutputProcessor output_for(const Prompt& prompt, const Settings& settings, TokenizerOptions options) const;

  std::string model_name_;
  const Tokenizer& tokenizer_;
  GenerationConfig generation_config_;
  std::optional<TemplateOverride> template_override_;
  Settings defaults_ = Settings::built_in();
  Lazy<ChatTemplate> template_;
  Lazy<tools::TemplateSupport> support_;
  Lazy<std::vector<Token>> line_ends_;
  Lazy<grammar::GrammarCache> grammars_;
  Lazy<grammar::GrammarCache> tool_grammars_;  // apart, since they spell more of the control tokens
  mutable std::mutex mutex_;                   // for warnings_
  mutable std::set<std::string> warnings_;
};

}  // namespace tarn

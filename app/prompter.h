#pragma once

#include "app/options.h"
#include "app/terminal/streams.h"
#include "models/grammar/grammar_cache.h"
#include "models/service/output_processor.h"
#include "models/text/chat/chat_template.h"
#include "models/text/chat/generation_config.h"

namespace tarn {

struct Prompt {
  std::string text;
  std::vector<Token> tokens;
  ReasoningParser::Part continues_with = ReasoningParser::Part::kAnswer;
  bool is_raw = true;
  bool may_reason = false;  // the model may yet open its reasoning
};

// The text side of a model: from messages and settings to what an engine takes. The settings given to it lie over the
// model's own.
class Prompter {
 public:
  Prompter(std::string model_path, const Options& options);

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  Settings with_defaults(const Settings& settings) const { return defaults_.overridden_by(settings); }

  // Throws if there is none, or if it cannot be parsed.
  const ChatTemplate& chat_template();

  // Warns if the template has no use for these settings.
  void warn_of_unused(const Settings& settings);

  Prompt raw(std::string text) const;

  // `variables` are the template's: `messages`, and any others.
  Prompt chat(JsonOutput variables, const Settings& settings);

  // The settings must have a seed.
  EngineRequest request(const Prompt& prompt, const Settings& settings);
  OutputProcessor reply(const Prompt& prompt, const Settings& settings) const;

 private:
  std::optional<grammar::GrammarMatcher> constraint(const Prompt& prompt, const Settings& settings);

  std::string model_path_;
  const Options& options_;
  std::unique_ptr<Tokenizer> tokenizer_;
  GenerationConfig conventions_;
  Settings defaults_ = Settings::built_in();
  std::optional<ChatTemplate> template_;
  std::optional<grammar::GrammarCache> guides_;
};

}  // namespace tarn

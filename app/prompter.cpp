#include "app/prompter.h"

#include <nlohmann/json.hpp>

#include "app/loading.h"
#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"
#include "core/text_file.h"
#include "models/io/generation_config.h"

namespace tarn {
namespace {

constexpr const char* kThinkingVariable = "enable_thinking";

}  // namespace

Prompter::Prompter(std::string model_path, const Options& options)
    : model_path_(std::move(model_path)),
      options_(options),
      tokenizer_(load_tokenizer(model_path_)),
      conventions_(read_generation_config(model_path_, tokenizer_->vocabulary())) {
  defaults_.date = today();
  for (const auto& [name, value] : conventions_.sampling) {
    try {
      find_setting(name)->read(defaults_, value);
    } catch (const UsageError& error) {
      log::warn("the model's own {} is ignored: {}", name, error.what());
    }
  }
}

const ChatTemplate& Prompter::chat_template() {
  if (template_) return *template_;
  if (const std::optional<std::string>& path = options_.generate.template_file) {
    const std::string source = read_text_file(*path);
    if (trim(source).empty()) throw Error(At(*path), "the file is empty", "give a Jinja chat template");
    return template_.emplace(source, *path, conventions_.special_tokens);
  }
  if (trim(conventions_.chat_template.value_or("")).empty()) {
    throw Error(At(options_.model), "the model has no chat template, so it is probably a base model",
                "use --raw to have it continue a text, or give --chat-template-file");
  }
  return template_.emplace(decode_text(*conventions_.chat_template), "the model's chat template",
                           conventions_.special_tokens);
}

void Prompter::warn_of_unused(const Settings& settings) {
  if (settings.think && chat_template().source().find(kThinkingVariable) == std::string::npos)
    log::warn("think has no effect: this chat template has no such switch");
}

Prompt Prompter::raw(std::string text) const {
  std::vector<Token> tokens = tokenizer_->encode(text, controls_of(options_.text), !options_.text.no_bos);
  return {std::move(text), std::move(tokens)};
}

Prompt Prompter::chat(JsonOutput variables, const Settings& settings) {
  if (settings.think && !variables.contains(kThinkingVariable)) variables[kThinkingVariable] = *settings.think;
  const ReasoningTags& tags = tokenizer_->reasoning_tags();
  const bool may_think = variables.contains(kThinkingVariable)
                             ? variables[kThinkingVariable] != false
                             : chat_template().source().find(tags.closes) != std::string::npos;
  jinja::Rendering prompt = chat_template().render(std::move(variables), *with_defaults(settings).date);
  const auto part =
      opens_reasoning(prompt, tags.opens) ? ReasoningParser::Part::kReasoning : ReasoningParser::Part::kUnknown;
  if (options_.text.special) prompt.is_quoted.assign(prompt.text.size(), false);
  std::vector<Token> tokens = tokenizer_->encode_quoting(prompt.text, prompt.is_quoted);
  const bool may_reason = tags.has_headers() || (may_think && !trim_right(prompt.text).ends_with(tags.closes));
  return {std::move(prompt.text), std::move(tokens), part, false, may_reason};
}

EngineRequest Prompter::request(const Prompt& prompt, const Settings& settings) {
  const Settings all = with_defaults(settings);
  return {.prompt = prompt.tokens,
          .max_new_tokens = all.max_tokens.value_or(-1) < 0 ? kUnlimited : *all.max_tokens,
          .sampling = {*all.temperature, *all.top_k, *all.top_p, *all.min_p, static_cast<std::uint64_t>(*all.seed)},
          .penalties = {*all.repetition_penalty,
                        *all.presence_penalty,
                        *all.frequency_penalty,
                        {},
                        conventions_.suppressed_tokens},
          .end_tokens =
              all.ignore_eos == true && !all.json_schema ? std::vector<Token>() : tokenizer_->vocabulary().end_tokens,
          .constraint = constraint(prompt, all)};
}

std::optional<grammar::GrammarMatcher> Prompter::constraint(const Prompt& prompt, const Settings& settings) {
  using enum grammar::Reasoning;
  if (!settings.json_schema) return {};
  if (!guides_) guides_.emplace(*tokenizer_);
  const bool is_open = prompt.continues_with == ReasoningParser::Part::kReasoning;
  return guides_->constrain(settings.json_schema->text, is_open ? kOpen : prompt.may_reason ? kOptional : kNone);
}

OutputProcessor Prompter::reply(const Prompt& prompt, const Settings& settings) const {
  // JSON that a stop string cut would not satisfy its schema.
  const auto stops = settings.stop && !settings.json_schema ? *settings.stop : std::vector<std::string>();
  const ReasoningTags& tags =
      prompt.is_raw ? kThinkTags : tokenizer_->reasoning_tags();  // those leave a raw text whole
  return {*tokenizer_, ReasoningParser(prompt.continues_with, stops, tags), controls_of(options_.text), !prompt.is_raw};
}

}  // namespace tarn

#include "models/service/input_processor.h"

#include <algorithm>

#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"
#include "core/text_file.h"
#include "core/utf8.h"
#include "models/labels/label_prompt.h"
#include "models/service/messages.h"
#include "models/tools/answer_grammar.h"
#include "models/tools/history.h"

namespace tarn {
namespace {

constexpr size_t kMaxWarnings = 32;

// Negative for no limit. A budget of zero turns reasoning off even if the template has no switch for it.
Index max_reasoning_tokens(const Settings& settings) {
  return settings.forbids_reasoning() ? 0 : settings.reasoning_budget.value_or(-1);
}

void check_labelling(const Request& request) {
  const auto refuse = [](std::string cause, std::string remedy) {
    throw UsageError(std::move(cause), std::move(remedy), ErrorCode::kInvalidRequest);
  };
  const auto* chat = std::get_if<ChatInput>(&request.input);
  if (request.labelling.shows_schema) {
    if (!request.settings.json_schema) refuse("there is no schema to add to the prompt", "give one");
    if (chat == nullptr) refuse("a schema cannot be added to a raw text", "give messages, or write it into the text");
  }
  if (request.labelling.labels.empty()) return;
  if (request.settings.json_schema) refuse("a label cannot follow a schema", "give either labels or a schema");
  if (chat != nullptr && !chat->tools.empty()) refuse("a label cannot be a tool call", "give either labels or tools");
  if (request.score_prompt || request.top_logprobs > 0)
    refuse("with labels, only the label's own log-probabilities are reported", "ask for no others");
}

// For when rendering has failed: throws if the likely cause is messages far longer than the context. It is not checked
// beforehand, since a template may truncate them.
void refuse_long_contents(const Tokenizer& tokenizer, const OrderedJson& messages, Index context) {
  if (context == kUnlimited) return;
  std::string contents;
  const auto add = [&](const auto& self, const OrderedJson& value) -> void {
    if (value.is_string()) contents += value.get_ref<const std::string&>();
    if (!value.is_structured()) return;
    for (const OrderedJson& item : value) self(self, item);
  };
  add(add, messages);
  tokenizer.encode(contents, Tokenizer::Controls::kAsText, /*bos=*/false, context);
}

}  // namespace

InputProcessor::InputProcessor(std::string model_name, const Tokenizer& tokenizer, GenerationConfig generation_config,
                               std::optional<TemplateOverride> template_override)
    : model_name_(std::move(model_name)),
      tokenizer_(tokenizer),
      generation_config_(std::move(generation_config)),
      template_override_(std::move(template_override)) {
  OrderedJson own = generation_config_.sampling;
  if (!generation_config_.stop.empty()) own["stop"] = generation_config_.stop;
  for (const auto& entry : own.items()) {
    try {
      find_setting(entry.key())->read(defaults_, entry.value());
    } catch (const UsageError& error) {
      log::warn("the model's own {} is ignored: {}", entry.key(), error.what());
    }
  }
  for (const std::string& key : generation_config_.ignored_keys)
    log::warn("the model's own {} is ignored: tarn has no such setting", key);
}

Settings InputProcessor::with_defaults(const Settings& settings) const {
  Settings all = defaults_.overridden_by(settings);
  if (!all.date) all.date = today();
  return all;
}

const ChatTemplate& InputProcessor::chat_template() const {
  return template_.get([&] {
    const auto& special_tokens = generation_config_.special_tokens;
    if (const auto& given = template_override_) {
      if (trim(given->source).empty()) throw Error(At(given->name), "the file is empty", "give a Jinja chat template");
      return std::make_unique<ChatTemplate>(given->source, given->name, special_tokens);
    }
    const std::string own = generation_config_.chat_template.value_or("");
    if (trim(own).empty()) {
      throw Error(At(model_name_), "the model has no chat template in Jinja, as is usual for a base model",
                  "have it continue a raw text, or give it a template", ErrorCode::kNoChatTemplate);
    }
    return std::make_unique<ChatTemplate>(decode_text(own), "the model's chat template", special_tokens);
  });
}

void InputProcessor::warn_of_unused(const Settings& settings) const {
  std::vector<std::string> found;
  if (const TemplateSettings given = settings.for_template(); !given.empty())
    found = given.warnings(chat_template().source());
  if (settings.max_tokens > 0 && settings.reasoning_budget >= settings.max_tokens)
    found.emplace_back("reasoning-budget may leave no room for an answer; keep it well below the limit on new tokens");
  for (const std::string& warning : found) warn_once(warning);
}

void InputProcessor::warn_once(const std::string& warning) const {
  const std::scoped_lock lock(mutex_);
  if (warnings_.size() < kMaxWarnings && warnings_.insert(warning).second) log::warn("{}", warning);
}

Prompt InputProcessor::render(const Request& request, Index context, Tokenizer::Memo* memo) const {
  check_labelling(request);
  if (const auto* chat = std::get_if<ChatInput>(&request.input)) {
    try {
      return render_chat(*chat, request, context, memo);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kBadChatTemplate) refuse_long_contents(tokenizer_, chat->messages, context);
      throw;
    } catch (const std::bad_alloc&) {
      refuse_long_contents(tokenizer_, chat->messages, context);
      throw;
    }
  }
  if (const auto* text = std::get_if<std::string>(&request.input)) {
    auto tokens = tokenizer_.encode(*text, request.tokenizer.controls(), request.tokenizer.add_bos, context);
    return {*text, std::move(tokens)};
  }
  return {"", std::get<std::vector<Token>>(request.input)};
}

Prompt InputProcessor::render_chat(const ChatInput& chat, const Request& request, Index context,
                                   Tokenizer::Memo* memo) const {
  const std::string& source = chat_template().source();
  const ReasoningTags& tags = tokenizer_.reasoning_tags();
  std::vector<tools::Tool> offered = tools::read_tools(chat.tools, chat.tool_choice);
  if (chat.tool_choice.mode == ToolChoice::Mode::kNone) offered.clear();
  OrderedJson variables = request.settings.for_template().variables(source);
  variables["messages"] = messages_of(chat);
  const std::string begun = chat.continues_last_message ? take_last_answer(variables["messages"]) : "";
  if (request.labelling.shows_schema) show_schema(variables["messages"], request.settings.json_schema->text);
  const bool has_labels = !request.labelling.labels.empty();
  if (has_labels) variables[kThinkingVariable] = false;
  const bool may_think = variables.contains(kThinkingVariable) ? variables[kThinkingVariable] != false
                                                               : source.find(tags.closes) != std::string::npos;

  const Settings settings = with_defaults(request.settings);
  jinja::Rendering rendering = render_messages(variables, offered, !chat.tools.empty(), *settings.date);
  Prompt prompt = {.text = {}, .tokens = {}, .is_chat = true, .has_begun_answer = !begun.empty()};
  if (prompt.has_begun_answer) {
    if (settings.json_schema || chat.tool_choice.mode == ToolChoice::Mode::kRequired) {
      throw Error("an answer that has begun cannot be held to a schema or to a tool call",
                  "end the messages with the user's", ErrorCode::kInvalidRequest);
    }
    begin_answer(rendering, begun, tags);
  } else if (has_labels) {
    open_answer(rendering, chat_template(), std::move(variables), *settings.date, tags);
  } else {
    using enum ReasoningParser::Part;
    prompt.continues_with = opens_reasoning(rendering, tags.opens) ? kReasoning : kUnknown;
    prompt.may_reason = tags.has_headers() || (may_think && !trim_right(rendering.text).ends_with(tags.closes));
  }
  if (request.tokenizer.special_tokens) rendering.is_quoted.assign(rendering.text.size(), false);
  prompt.tokens = memo != nullptr ? tokenizer_.encode_quoting(rendering.text, rendering.is_quoted, context, *memo)
                                  : tokenizer_.encode_quoting(rendering.text, rendering.is_quoted, context);
  if (request.tokenizer.add_bos) tokenizer_.ensure_bos(prompt.tokens);
  prompt.text = std::move(rendering.text);
  prompt.is_quoted = std::move(rendering.is_quoted);
  // Where messages have headers, one that has begun as the answer is the last.
  if (!offered.empty() && !(prompt.has_begun_answer && tags.has_headers()))
    prompt.tools = std::make_shared<tools::ToolSet>(*support().format, std::move(offered), chat.tool_choice);
  return prompt;
}

// Without tools, the messages go to the template as they are, unless it would refuse them or lose an instruction.
jinja::Rendering InputProcessor::render_messages(const OrderedJson& variables, const std::vector<tools::Tool>& offered,
                                                 bool has_tools, const std::tm& date) const {
  const auto adapted = [&] { return tools::render_adapted(chat_template(), support(), variables, offered, date); };
  const OrderedJson& messages = variables["messages"];
  const bool has_later_system = !messages.empty() && std::any_of(messages.begin() + 1, messages.end(), is_system);
  if (has_tools || (has_later_system && support().drops_later_system)) return adapted();
  const auto as_given = [&] { return chat_template().render(variables, date); };
  return tools::is_plain_conversation(messages) ? as_given() : tools::render_or_retry(as_given, adapted);
}

const tools::TemplateSupport& InputProcessor::support() const {
  return support_.get([&] { return std::make_unique<tools::TemplateSupport>(chat_template(), tokenizer_); });
}

OrderedJson InputProcessor::messages_of(const ChatInput& chat) const {
  OrderedJson messages = normalize_messages(chat.messages, chat_template().source());
  for (const std::string& role : unknown_roles(messages, chat_template().source())) {
    warn_once(
        fmt::format("the chat template does not know the role '{:.40}', so the model may misread or miss its "
                    "messages; use system, user, assistant or tool",
                    escape_controls(role)));
  }
  const std::string system =
      chat.system_prompt.value_or(std::ranges::any_of(messages, is_system) ? "" : system_prompt());
  if (!system.empty() && (messages.empty() || !is_system(messages[0])))
    messages.insert(messages.begin(), make_message("system", system));
  return messages;
}

PreparedRequest InputProcessor::prepare(const Request& request, Prompt prompt) const {
  if (!request.labelling.labels.empty()) return prepare_labels(request, std::move(prompt));
  Settings all = with_defaults(request.settings);
  if (!all.seed) settle_seed(all);
  // Not in nested braces, where GCC 12 would destroy it twice if a later initializer threw.
  Penalties penalties = {*all.repetition_penalty, *all.presence_penalty, *all.frequency_penalty, request.logit_bias,
                         generation_config_.suppressed_tokens};
  EngineRequest engine = {
      .prompt = std::exchange(prompt.tokens, {}),
      .max_new_tokens = all.max_tokens.value_or(-1) < 0 ? kUnlimited : *all.max_tokens,
      .score_prompt = request.score_prompt,
      .sampling = {*all.temperature, *all.top_k, *all.top_p, *all.min_p, static_cast<std::uint64_t>(*all.seed)},
      .penalties = std::move(penalties),
      .end_tokens = end_tokens_for(prompt, all),
      .constraint = matcher_for(prompt, all),
      .reasoning_budget = budget_for(prompt, all, request.tokenizer),
      .adapters = request.adapters};
  PreparedRequest prepared = {std::move(engine), output_for(prompt, all, request.tokenizer), request.top_logprobs,
                              all.json_schema.has_value()};
  if (request.labelling.scores_fields && all.json_schema)
    prepared.fields.emplace(all.json_schema->text, *prepared.engine.constraint, parser_for(prompt, {}));
  return prepared;
}

PreparedRequest InputProcessor::prepare_labels(const Request& request, Prompt prompt) const {
  jinja::Rendering text = {std::exchange(prompt.text, {}), std::exchange(prompt.is_quoted, {})};
  const bool is_ids = std::holds_alternative<std::vector<Token>>(request.input);
  if (is_ids) text.text = tokenizer_.decode(prompt.tokens, Tokenizer::Controls::kAsTokens);
  text.is_quoted.resize(text.text.size(), !is_ids && !request.tokenizer.special_tokens);
  const bool begins_turn = prompt.is_chat && !prompt.has_begun_answer;
  const std::string_view gap = begins_turn ? "" : gap_before_label(tokenizer_, prompt.tokens);
  std::vector<Label> labels = tokenize_labels(tokenizer_, text, prompt.tokens, gap, request.labelling.labels);

  std::vector<Token> ends = tokenizer_.vocabulary().end_tokens;
  if (!prompt.is_chat || ends.empty())
    ends = line_ends_.get([&] { return std::make_unique<std::vector<Token>>(line_end_tokens(tokenizer_)); });
  if (ends.empty()) throw Error("the model has no token to end a label with", "use another model");

  LabelScorer scorer(std::move(labels), std::move(ends));
  EngineRequest engine = {.prompt = std::exchange(prompt.tokens, {}),
                          .adapters = request.adapters,
                          .continuations = scorer.continuations()};
  engine.max_new_tokens = min_context(engine) - std::ssize(engine.prompt);
  return {std::move(engine), output_for(prompt, {}, request.tokenizer), 0, false, std::move(scorer)};
}

// A control token adds no text to an answer, so a stop string that spells one has to become an end token. Like any stop
// string, it must not end the reasoning, or a tool call.
std::vector<Token> InputProcessor::end_tokens_for(const Prompt& prompt, const Settings& settings) const {
  const Vocabulary& vocabulary = tokenizer_.vocabulary();
  if (settings.json_schema) return vocabulary.end_tokens;
  std::vector<Token> ends = settings.ignore_eos == true ? std::vector<Token>() : vocabulary.end_tokens;
  if (prompt.tools) return ends;
  for (const std::string& stop : settings.stop.value_or(std::vector<std::string>())) {
    if (contains(tokenizer_.reasoning_tags().tokens, stop)) continue;
    const std::vector<Token> tokens = tokenizer_.encode(stop, Tokenizer::Controls::kAsTokens, /*bos=*/false);
    if (tokens.size() == 1 && vocabulary.pieces[tokens[0]].kind == Vocabulary::Kind::kControl)
      ends.push_back(tokens[0]);
  }
  return ends;
}

std::optional<grammar::GrammarMatcher> InputProcessor::matcher_for(const Prompt& prompt,
                                                                   const Settings& settings) const {
  using enum grammar::Reasoning;
  const bool is_open = prompt.continues_with == ReasoningParser::Part::kReasoning;
  const grammar::Reasoning reasoning = is_open ? kOpen : prompt.may_reason ? kOptional : kNone;
  if (prompt.tools) {
    tools::AnswerForm form = {.reasoning = reasoning,
                              .has_begun = prompt.has_begun_answer,
                              .has_budget = max_reasoning_tokens(settings) >= 0};
    if (settings.json_schema) form.json_schema = settings.json_schema->text;
    return tool_grammars_.get([&] { return std::make_unique<grammar::GrammarCache>(tokenizer_, support().markers); })
        .matcher(tools::grammar_key(*prompt.tools, form), [&](grammar::Grammar& rules) {
          return tools::answer_grammar(rules, *prompt.tools, form, tokenizer_.reasoning_tags());
        });
  }
  if (!settings.json_schema) return {};
  return grammars_.get([&] { return std::make_unique<grammar::GrammarCache>(tokenizer_); })
      .matcher(settings.json_schema->text, reasoning);
}

std::optional<ReasoningBudget> InputProcessor::budget_for(const Prompt& prompt, const Settings& settings,
                                                          TokenizerOptions options) const {
  const Index tokens = max_reasoning_tokens(settings);
  if (tokens < 0 || !prompt.is_chat) return {};
  ReasoningParser parser(prompt.continues_with, {}, tokenizer_.reasoning_tags());
  if (prompt.tools) parser.expect_tool_calls();
  return ReasoningBudget(tokenizer_, std::move(parser), options.controls(), tokens);
}

// Tags with headers would cut parts out of a raw text, and <think> leaves it whole.
ReasoningParser InputProcessor::parser_for(const Prompt& prompt, std::vector<std::string> stops) const {
  return {prompt.continues_with, std::move(stops), prompt.is_chat ? tokenizer_.reasoning_tags() : kThinkTags};
}

OutputProcessor InputProcessor::output_for(const Prompt& prompt, const Settings& settings,
                                           TokenizerOptions options) const {
  // JSON that a stop string cut would not satisfy its schema.
  const auto stops = settings.stop && !settings.json_schema ? *settings.stop : std::vector<std::string>();
  ReasoningParser parser = parser_for(prompt, prompt.tools ? std::vector<std::string>() : stops);
  OutputProcessor output(tokenizer_, std::move(parser), options.controls(), prompt.is_chat && !prompt.has_begun_answer);
  if (prompt.tools) {
    using enum tools::CallsBegin;
    const tools::CallsBegin where = settings.json_schema ? kAtStart : prompt.has_begun_answer ? kAfterStart : kAnywhere;
    output.expect_tool_calls({prompt.tools, where}, support().markers, stops);
  }
  return output;
}

}  // namespace tarn

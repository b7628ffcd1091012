#include "app/api/openai_request.h"

#include <bit>

#include "core/checksum.h"
#include "core/strings.h"

namespace tarn::batch {
namespace {

constexpr std::string_view kChatUrl = "/v1/chat/completions";
constexpr std::string_view kCompletionUrl = "/v1/completions";

// Besides the settings.
constexpr auto kFields =
    std::to_array<std::string_view>({"messages", "prompt", "max_completion_tokens", "n", "logprobs", "top_logprobs",
                                     "logit_bias", "response_format", "chat_template_kwargs", "reasoning_effort"});

// These change no answer.
constexpr auto kHarmlessFields = std::to_array<std::string_view>(
    {"custom_id", "method", "url", "model", "user", "metadata", "store", "stream", "stream_options", "service_tier",
     "safety_identifier", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "prediction",
     "parallel_tool_calls"});

// Nor do others, while they ask for nothing.
bool is_harmless(std::string_view name, const JsonOutput& value) {
  if (value.is_null() || contains(kHarmlessFields, name)) return true;
  if (name == "tools" || name == "functions") return value == JsonOutput::array();
  if (name == "tool_choice" || name == "function_call") return value == "none" || value == "auto";
  if (name == "modalities") return value == JsonOutput::array({"text"});
  if (name == "suffix") return value.is_string() && value.get<std::string>().empty();
  return (name == "echo" && value == false) || (name == "best_of" && value == 1);
}

void refuse_unsupported(const JsonOutput& body) {
  for (const auto& [name, value] : body.items()) {
    if (contains(kFields, name) || find_setting(name) != nullptr || is_harmless(name, value)) continue;
    throw Error(fmt::format("the field '{:.80}' is not supported", name), "remove it",
                ErrorCode::kUnsupportedParameter);
  }
}

const JsonOutput& body_of(const JsonOutput& request) {
  const JsonOutput& body = request.contains("body") ? request["body"] : request;
  if (!body.is_object()) throw Error("it is not a request", R"(write one like {"prompt": "Hello"})");
  for (const auto& beside : request.items()) {
    if (&body != &request && (contains(kFields, beside.key()) || find_setting(beside.key()) != nullptr))
      throw Error(fmt::format("'{}' stands beside the body", beside.key()), "move it in there");
  }
  if (const JsonOutput& method = member(request, "method"); !method.is_null() && method != "POST")
    throw Error(fmt::format("the method {:.40} is not supported", method.dump()), "give POST");
  if (const JsonOutput& url = member(request, "url"); !url.is_null() && url != kChatUrl && url != kCompletionUrl)
    throw Error(fmt::format("the url {:.80} is not supported", url.dump()),
                fmt::format("give {} or {}", kChatUrl, kCompletionUrl));
  if (member(body, "messages").is_null() == member(body, "prompt").is_null())
    throw Error(R"(a request has either "messages" or "prompt")", "give one of them");
  return body;
}

bool asks_for_chat(const JsonOutput& request, const JsonOutput& body, bool is_raw) {
  const JsonOutput& url = member(request, "url");
  const bool has_messages = !member(body, "messages").is_null();
  if (url.is_null()) return has_messages || !is_raw;
  const std::string_view fitting = has_messages ? kChatUrl : kCompletionUrl;
  if (url != fitting)
    throw Error(fmt::format("the url {:.80} is not supported for this body", url.dump()),
                fmt::format("give {}", fitting));
  return has_messages;
}

std::optional<Index> count_in(const JsonOutput& body, std::string_view name, int lowest, int highest) {
  const JsonOutput& value = member(body, name);
  if (value.is_null()) return {};
  if (!value.is_number() || value < lowest || value > highest || value != value.get<Index>())
    throw Error(At(name), fmt::format("{:.40} will not do", value.dump()),
                fmt::format("give a whole number from {} to {}", lowest, highest));
  return value.get<Index>();
}

// A chat asks with true and top_logprobs, and a completion with a number.
std::optional<Index> top_logprobs_of(const JsonOutput& body) {
  constexpr int kMost = 20;
  const JsonOutput& wanted = member(body, "logprobs");
  const std::optional<Index> top = count_in(body, "top_logprobs", 0, kMost);
  if (wanted == true) return top.value_or(0);
  if (!wanted.is_null() && wanted != false) return count_in(body, "logprobs", 0, kMost);
  if (top > 0) throw Error(R"(top_logprobs needs "logprobs": true)", "add that");
  return {};
}

std::vector<std::pair<Token, double>> biases_of(const JsonOutput& biases) {
  std::vector<std::pair<Token, double>> pairs;
  for (const auto& [key, bias] : biases.items()) {
    const std::optional<Token> token = number_in<Token>(key);
    if (!biases.is_object() || !token || !bias.is_number() || bias < -100 || bias > 100)
      throw Error("logit_bias maps token ids to numbers from -100 to 100", R"(write it like {"42": -5})");
    pairs.emplace_back(*token, bias.get<double>());
  }
  return pairs;
}

void apply_response_format(const JsonOutput& format, Settings& settings) {
  const JsonOutput& type = member(format, "type");
  const JsonOutput& schema = member(type == "json_schema" ? member(format, "json_schema") : format, "schema");
  if (type == "text") {
    settings.json_schema.reset();
  } else if (type == "json_object" || (type == "json_schema" && !schema.is_null())) {
    settings.json_schema = {schema.is_null() ? R"({"type":"object"})" : schema.dump()};
  } else if (!format.is_null()) {
    throw Error("response_format will not do",
                "give the type text, json_object, or json_schema with json_schema.schema");
  }
}

// Templates are written for transformers' messages, which differ from OpenAI's in these ways.
void adapt_to_template(JsonOutput& message, std::string_view source) {
  const auto has = [&](const char* text) { return source.find(text) != std::string_view::npos; };
  if (message["role"] == "developer" && !has("'developer'") && !has(R"("developer")")) message["role"] = "system";
  if (member(message, "tool_calls").empty()) message.erase("tool_calls");
  if (!member(message, "tool_calls").is_array()) return;
  for (JsonOutput& call : message["tool_calls"]) {
    const JsonOutput& arguments = member(member(call, "function"), "arguments");
    if (arguments.is_string() && JsonOutput::accept(arguments.get<std::string>()))
      call["function"]["arguments"] = parse_user_json(arguments.get<std::string>());
  }
}

Settings settings_of(const JsonOutput& body, const std::string& custom_id, const Settings& job) {
  Settings own = read_settings(body);
  count_in(body, "max_tokens", 0, 1 << 30);
  if (const auto limit = count_in(body, "max_completion_tokens", 0, 1 << 30)) own.max_tokens = limit;
  if (!own.seed) own.seed = static_cast<Index>(Checksum().add_numbers(*job.seed).add(custom_id).value());
  Settings all = job.overridden_by(own);
  apply_response_format(member(body, "response_format"), all);
  return all;
}

}  // namespace

EngineRequest Task::request_for(Index choice) const {
  EngineRequest own = request;
  if (choice > 0) own.sampling.seed = Checksum().add_numbers(request.sampling.seed, choice).value();
  return own;
}

Task Planner::plan(const Entry& entry) const {
  if (entry.failure) throw Error(*entry.failure);
  try {
    return read(entry);
  } catch (const Error& error) {
    throw error.with_code(error.code() == ErrorCode::kOther ? ErrorCode::kInvalidRequest : error.code());
  }
}

Task Planner::read(const Entry& entry) const {
  const JsonOutput& body = body_of(entry.request);
  refuse_unsupported(body);
  Task task;
  task.is_chat = asks_for_chat(entry.request, body, options_.generate.raw);
  task.model = member(body, "model").is_string() ? body["model"].get<std::string>() : options_.model;
  task.settings = settings_of(body, entry.custom_id, settings_);
  task.choices = count_in(body, "n", 1, 128).value_or(1);
  task.top_logprobs = top_logprobs_of(body);
  task.prompt = task.is_chat ? chat_prompt(body, task.settings) : raw_prompt(body);
  task.request = prompter_.request(task.prompt, task.settings);
  task.request.adapters = adapters_for(member(body, "model"));
  task.request.penalties.biases = biases_of(member(body, "logit_bias"));
  if (std::ssize(task.prompt.tokens) >= limits_.context) {
    throw Error(fmt::format("the prompt has {} tokens, which leaves no room in the context of {}",
                            task.prompt.tokens.size(), limits_.context),
                "shorten it, or run it apart with a higher -c", ErrorCode::kContextLengthExceeded);
  }
  if (task.prompt.tokens.empty()) throw Error("the prompt is empty", "give it some text");
  check_request(task.request, limits_, checkpoint_.config);
  return task;
}

// Files made for another service name its models, so a strange name is refused only where there is a choice.
AdapterSet Planner::adapters_for(const JsonOutput& model) const {
  const std::vector<std::string>& names = checkpoint_.adapters;
  if (names.empty() || !model.is_string()) return kAllAdapters;
  if (model == "base") return 0;
  AdapterSet named = 0;
  for (size_t i = 0; i < names.size(); ++i) {
    if (model == names[i] || model == options_.engine.adapters[i].path) named |= AdapterSet{1} << i;
  }
  if (std::popcount(named) > 1)
    throw Error(fmt::format("several adapters are named {:.80}", model.dump()), "give the path of one");
  if (names.size() == 1) return kAllAdapters;
  if (named != 0) return named;
  throw Error(fmt::format("the model {:.80} is not loaded", model.dump()),
              fmt::format("give base or one of {}, or no model for all adapters", list_names(names, std::identity{})),
              ErrorCode::kAdapterNotFound);
}

Prompt Planner::chat_prompt(const JsonOutput& body, const Settings& settings) const {
  const JsonOutput& prompt = member(body, "prompt");
  if (!prompt.is_null() && (!prompt.is_string() || trim(prompt.get<std::string>()).empty()))
    throw Error("the prompt is empty or is not a string", "give it some text");
  JsonOutput messages = prompt.is_null() ? plain_messages(body["messages"])
                                         : JsonOutput::array({make_message("user", prompt.get<std::string>())});
  if (messages.empty()) throw Error("the list of messages is empty", "give it a user's message");
  const std::string system_prompt = options_.generate.system_prompt.value_or("");
  if (!system_prompt.empty() && !is_system(messages[0]))
    messages.insert(messages.begin(), make_message("system", system_prompt));

  JsonOutput variables = member(body, "chat_template_kwargs");
  if (!variables.is_null() && !variables.is_object())
    throw Error("chat_template_kwargs is not an object", "make it one");
  const std::string& source = prompter_.chat_template().source();
  if (const JsonOutput& effort = member(body, "reasoning_effort"); !effort.is_null()) {
    if (source.find("reasoning_effort") == std::string::npos)
      throw Error("the field 'reasoning_effort' is not supported by this model", "remove it",
                  ErrorCode::kUnsupportedParameter);
    variables["reasoning_effort"] = effort;
  }
  for (JsonOutput& message : messages) adapt_to_template(message, source);
  variables["messages"] = std::move(messages);
  return prompter_.chat(std::move(variables), settings);
}

Prompt Planner::raw_prompt(const JsonOutput& body) const {
  const JsonOutput& given = body["prompt"];
  const JsonOutput& prompt = given.is_array() && given.size() == 1 && !given[0].is_number() ? given[0] : given;
  if (prompt.is_string()) return prompter_.raw(prompt.get<std::string>());
  const auto is_token = [](const JsonOutput& id) { return id.is_number_unsigned() && id < 1 << 30; };
  if (!prompt.is_array() || !std::ranges::all_of(prompt, is_token))
    throw Error("the prompt is neither one text nor one list of token ids", "give each prompt a line of its own");
  return {"", prompt.get<std::vector<Token>>()};
}

}  // namespace tarn::batch

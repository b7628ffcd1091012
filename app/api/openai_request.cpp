#include "app/api/openai_request.h"

#include <bit>

#include "core/checksum.h"
#include "core/strings.h"
#include "models/io/common/json_file.h"
#include "models/service/messages.h"

namespace tarn::openai {
namespace {

// Besides the settings.
constexpr auto kFields = std::to_array<std::string_view>(
    {"messages", "prompt", "max_completion_tokens", "n", "logprobs", "top_logprobs", "logit_bias", "response_format"});

// llama.cpp's and vLLM's names for reasoning_budget.
constexpr auto kBudgetFields =
    std::to_array<std::string_view>({"thinking_token_budget", "thinking_budget_tokens", "reasoning_budget_tokens"});

// These change no answer.
constexpr auto kHarmlessFields = std::to_array<std::string_view>(
    {"custom_id", "method", "url", "model", "user", "metadata", "store", "stream", "stream_options", "service_tier",
     "safety_identifier", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "prediction",
     "parallel_tool_calls"});

// Nor do others, while they ask for nothing.
bool is_harmless(std::string_view name, const OrderedJson& value) {
  if (value.is_null() || contains(kHarmlessFields, name)) return true;
  if (name == "tools" || name == "functions") return value == OrderedJson::array();
  if (name == "tool_choice" || name == "function_call") return value == "none" || value == "auto";
  if (name == "modalities") return value == OrderedJson::array({"text"});
  if (name == "suffix") return value.is_string() && value.get<std::string>().empty();
  return (name == "echo" && value == false) || (name == "best_of" && value == 1);
}

std::optional<Index> count_in(const OrderedJson& body, std::string_view name, int lowest, int highest) {
  const OrderedJson& value = member(body, name);
  if (value.is_null()) return {};
  if (!value.is_number() || value < lowest || value > highest || value != value.get<Index>())
    throw Error(At(name), fmt::format("{:.40} will not do", value.dump()),
                fmt::format("give a whole number from {} to {}", lowest, highest));
  return value.get<Index>();
}

// A chat asks with true and top_logprobs, and a completion with a number.
std::optional<Index> top_logprobs_of(const OrderedJson& body) {
  constexpr int kMaxTop = 20;
  const OrderedJson& wanted = member(body, "logprobs");
  const std::optional<Index> top = count_in(body, "top_logprobs", 0, kMaxTop);
  if (wanted == true) return top.value_or(0);
  if (!wanted.is_null() && wanted != false) return count_in(body, "logprobs", 0, kMaxTop);
  if (top > 0) throw Error(R"(top_logprobs needs "logprobs": true)", "add that");
  return {};
}

std::vector<std::pair<Token, double>> biases_of(const OrderedJson& biases) {
  std::vector<std::pair<Token, double>> pairs;
  for (const auto& [key, bias] : biases.items()) {
    const std::optional<Token> token = number_in<Token>(key);
    if (!biases.is_object() || !token || !bias.is_number() || bias < -100 || bias > 100)
      throw Error("logit_bias maps token ids to numbers from -100 to 100", R"(write it like {"42": -5})");
    pairs.emplace_back(*token, bias.get<double>());
  }
  return pairs;
}

void apply_response_format(const OrderedJson& format, Settings& settings) {
  const OrderedJson& type = member(format, "type");
  const OrderedJson& schema = member(type == "json_schema" ? member(format, "json_schema") : format, "schema");
  if (type == "text") {
    settings.json_schema.reset();
  } else if (type == "json_object" || (type == "json_schema" && !schema.is_null())) {
    settings.json_schema = {schema.is_null() ? R"({"type":"object"})" : schema.dump()};
  } else if (!format.is_null()) {
    throw Error("response_format will not do",
                "give the type text, json_object, or json_schema with json_schema.schema");
  }
}

Settings settings_of(const OrderedJson& body, const Settings& defaults) {
  Settings own = read_settings(body);
  count_in(body, "max_tokens", 0, 1 << 30);
  if (const auto limit = count_in(body, "max_completion_tokens", 0, 1 << 30)) own.max_tokens = limit;
  for (const std::string_view name : kBudgetFields) {
    if (const auto budget = count_in(body, name, -1, 1 << 30)) own.reasoning_budget = budget;
  }
  Settings all = defaults.overridden_by(own);
  apply_response_format(member(body, "response_format"), all);
  return all;
}

// Files made for another service name its models, so a strange name is refused only where there is a choice.
AdapterSet adapters_for(const OrderedJson& name, const Model& model) {
  const auto loaded = std::span(model.checkpoint().adapters).subspan(model.num_own_adapters());
  if (loaded.empty() || !name.is_string()) return kAllAdapters;
  const AdapterSet own = (AdapterSet{1} << model.num_own_adapters()) - 1;
  if (name == "base") return own;
  const AdapterSet named = model.adapters_named(name.get<std::string>());
  if (std::popcount(named) > 1)
    throw Error(fmt::format("several adapters are named {:.80}", name.dump()), "give the path of one");
  if (loaded.size() == 1) return kAllAdapters;
  if (named != 0) return own | named;
  throw Error(fmt::format("the model {:.80} is not loaded", name.dump()),
              fmt::format("give base or one of {}, or no model for all adapters", list_names(loaded, std::identity{})),
              ErrorCode::kAdapterNotFound);
}

ChatInput chat_input(const OrderedJson& body, const std::optional<std::string>& system_prompt) {
  const OrderedJson& prompt = member(body, "prompt");
  if (!prompt.is_null() && (!prompt.is_string() || trim(prompt.get<std::string>()).empty()))
    throw Error("the prompt is empty or is not a string", "give it some text");
  OrderedJson messages =
      prompt.is_null() ? body["messages"] : OrderedJson::array({make_message("user", prompt.get<std::string>())});
  check_messages(messages);
  if (messages.empty()) throw Error("the list of messages is empty", "give it a user's message");
  return {std::move(messages), system_prompt};
}

decltype(Request::input) raw_input(const OrderedJson& body) {
  const OrderedJson& given = body["prompt"];
  const OrderedJson& prompt = given.is_array() && given.size() == 1 && !given[0].is_number() ? given[0] : given;
  if (prompt.is_string()) return prompt.get<std::string>();
  const auto is_token = [](const OrderedJson& id) { return id.is_number_unsigned() && id < 1 << 30; };
  if (!prompt.is_array() || !std::ranges::all_of(prompt, is_token))
    throw Error("the prompt is neither one text nor one list of token ids", "give each prompt a line of its own");
  return prompt.get<std::vector<Token>>();
}

}  // namespace

bool is_request_field(std::string_view name) {
  return contains(kFields, name) || contains(kBudgetFields, name) || find_setting(name) != nullptr;
}

void refuse_unsupported(const OrderedJson& body) {
  for (const auto& [name, value] : body.items()) {
    if (is_request_field(name) || is_harmless(name, value)) continue;
    throw Error(fmt::format("the field '{:.80}' is not supported", name), "check its spelling, or remove it",
                ErrorCode::kUnsupportedParameter);
  }
}

ParsedRequest parse_request(const OrderedJson& body, Endpoint endpoint, const RequestDefaults& defaults,
                            const Model& model) {
  Settings settings = settings_of(body, defaults.settings);
  const Index choices = count_in(body, "n", 1, 128).value_or(1);
  const std::optional<Index> top_logprobs = top_logprobs_of(body);
  const OrderedJson& name = member(body, "model");
  Request request = {.input = endpoint == Endpoint::kChat ? chat_input(body, defaults.system_prompt) : raw_input(body),
                     .settings = std::move(settings),
                     .tokenizer = defaults.tokenizer,
                     .adapters = adapters_for(name, model),
                     .logit_bias = biases_of(member(body, "logit_bias")),
                     .top_logprobs = top_logprobs.value_or(0)};
  return {std::move(request), endpoint, name.is_string() ? name.get<std::string>() : model.name(), choices,
          top_logprobs.has_value()};
}

PreparedRequest for_choice(PreparedRequest request, Index choice) {
  std::uint64_t& seed = request.engine.sampling.seed;
  if (choice > 0) seed = Checksum().add_numbers(seed, choice).value();
  return request;
}

}  // namespace tarn::openai

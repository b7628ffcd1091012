#include "app/api/common/model_exchange.h"

#include <bit>

#include "core/hash/checksum.h"

namespace tarn::api {
namespace {

// Clients and files made for another service name its models, so a strange name is refused only where there is a
// choice.
AdapterSet adapters_for(const Field& name, const CallContext& context) {
  const std::span<const std::string> loaded = loaded_adapters(context.model);
  if (loaded.empty() || !name.json().is_string()) return kAllAdapters;
  const AdapterSet own = (AdapterSet{1} << context.model.num_own_adapters()) - 1;
  if (name.text() == kBaseModel) return own;
  const AdapterSet named = context.model.adapters_named(name.text());
  if (std::popcount(named) > 1)
    name.fail(fmt::format("several adapters are named {:.80}", name.json().dump()), "give the path of one");
  if (loaded.size() == 1) return kAllAdapters;
  if (named != 0) return own | named;
  if (name.text() == context.model_name) return kAllAdapters;
  name.fail(fmt::format("the model {:.80} is not loaded", name.json().dump()),
            fmt::format("give base or one of {}, or no model for all adapters", list_names(loaded, std::identity{})),
            ErrorCode::kAdapterNotFound);
}

// Each choice has its own copy of them, and looks for each after every token.
void check_stop_strings(const std::vector<std::string>& stops) {
  constexpr size_t kMaxStops = 1024;
  constexpr size_t kMaxBytes = 1 << 16;
  size_t bytes = 0;
  for (const std::string& stop : stops) bytes += stop.size();
  if (stops.size() <= kMaxStops && bytes <= kMaxBytes) return;
  throw Error(At("stop"), "the stop strings are too many or too long",
              fmt::format("give at most {}, of {} bytes in all", kMaxStops, kMaxBytes), ErrorCode::kInvalidRequest);
}

}  // namespace

std::span<const std::string> loaded_adapters(const Model& model) {
  return std::span(model.checkpoint().adapters).subspan(model.num_own_adapters());
}

Settings read_own_settings(const Field& body) {
  Settings own = with_default_code(ErrorCode::kInvalidRequest, [&] { return read_settings(body.json()); });
  body["max_tokens"].count(0, kMaxTokens);  // the flag's -1 is no part of any API
  for (const std::string_view name : kBudgetFields) {
    if (const auto budget = body[name].count(-1, kMaxTokens)) own.reasoning_budget = budget;
  }
  return own;
}

void read_setting(std::string_view name, const Field& value, Settings& settings) {
  if (!value.is_given()) return;
  try {
    find_setting(name)->read(settings, value.json());
  } catch (const Error& error) {
    value.fail(error.cause(), error.remedy());
  }
}

Request start_request(const Field& body, const Settings& own, const CallContext& context) {
  if (own.stop) check_stop_strings(*own.stop);
  Request request;
  request.settings = context.defaults.settings.overridden_by(own);
  // Whoever gives a default seed wants answers that can be repeated, and then -1 is a seed like any other.
  if (context.defaults.settings.seed.value_or(-1) == -1) settle_seed(request.settings);
  request.tokenizer = context.defaults.tokenizer;
  request.labelling = context.defaults.labelling;
  request.adapters = adapters_for(body["model"], context);
  return request;
}

void apply_format(const Field& format, const Field& schema, Settings& settings) {
  if (!format.is_given()) return;
  const std::string& type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == "json_schema" && !schema.is_given()) schema.refuse("a JSON Schema");
  if (type == "text") {
    settings.json_schema.reset();
  } else {
    settings.json_schema = {schema.is_given() ? schema.json().dump() : R"({"type":"object"})"};
  }
}

ModelExchange::ModelExchange(const Field& body, const CallContext& context, Index choices)
    : tokenizer_(context.model.tokenizer()),
      model_name_(body["model"].json().is_string() ? body["model"].text() : context.model_name),
      key_(context.key),
      created_(context.created),
      is_streamed_(body["stream"].flag_or(false)),
      choices_(choices) {}

const PreparedRequest& ModelExchange::add_prompt(const Request& request, const CallContext& context) {
  const PreparedRequest prepared = context.model.prepare(request, context.context_size);
  if (std::holds_alternative<ChatInput>(request.input))
    context.model.input_processor().warn_of_unused(request.settings);
  prompt_tokens_ += prepared.prompt_tokens();
  for (Index choice = 0; choice < choices_; ++choice) {
    std::uint64_t& seed = requests_.emplace_back(prepared).engine.sampling.seed;
    if (choice > 0) seed = Checksum().add_numbers(seed, choice).value();
  }
  streamed_.resize(requests_.size());
  return requests_[requests_.size() - choices_];
}

Usage ModelExchange::usage(std::span<const Completion> completions) const {
  Usage all = {.prompt = prompt_tokens_};
  for (Index i = 0; i < std::ssize(completions); ++i) {
    if (i % choices_ == 0) all.cached += completions[i].cached_tokens;
    all.generated += std::ssize(completions[i].tokens);
  }
  return all;
}

std::string ModelExchange::add(Index request, const Event& event) {
  streamed_[request].add(event);
  return on_event(request, event);
}

std::string ModelExchange::response_id(std::string_view prefix) const { return fmt::format("{}{:016x}", prefix, key_); }

std::string ModelExchange::part_id(std::string_view prefix, Index request, Index part) const {
  return fmt::format("{}{:016x}", prefix, Checksum().add_numbers(key_, request, part).value());
}

}  // namespace tarn::api

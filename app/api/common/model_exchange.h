#pragma once

#include "app/api/common/field.h"

// What all the APIs that run the model have in common.
namespace tarn::api {

inline constexpr Index kMaxTokens = 1 << 30;

// The name by which a request asks for the model without the adapters that were loaded with it.
inline constexpr std::string_view kBaseModel = "base";

// Those that a request can choose among.
std::span<const std::string> loaded_adapters(const Model& model);

// The settings that a body has under tarn's own names.
Settings read_own_settings(const Field& body);

// For a setting that an API has under a name of its own. Does nothing if the `value` is not given.
void read_setting(std::string_view name, const Field& value, Settings& settings);

// A request that lacks only its input: with `own` over the default settings, and the adapters that the body names.
Request start_request(const Field& body, const Settings& own, const CallContext& context);

// Reads {"type": "text" or "json_object" or "json_schema"}, and with it a schema, if the format is given.
void apply_format(const Field& format, const Field& schema, Settings& settings);

// An exchange that runs the model.
class ModelExchange : public Exchange {
 public:
  std::vector<PreparedRequest> take_requests() final { return std::move(requests_); }
  bool is_streamed() const final { return is_streamed_; }
  Usage usage(std::span<const Completion> completions) const final;
  std::string add(Index request, const Event& event) final;

 protected:
  // There are so many `choices` for each prompt.
  ModelExchange(const Field& body, const CallContext& context, Index choices);

  // Checks and tokenizes it. Returns the request for its first choice.
  const PreparedRequest& add_prompt(const Request& request, const CallContext& context);

  // What to send for an event, which streamed() already includes.
  virtual std::string on_event(Index request, const Event& event) = 0;

  // The answers, as far as add() has been given them.
  std::span<const Completion> streamed() const { return streamed_; }

  std::string response_id(std::string_view prefix) const;
  // For a part of the response, such as a tool call.
  std::string part_id(std::string_view prefix, Index request, Index part) const;

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const std::string& model_name() const { return model_name_; }
  std::time_t created() const { return created_; }
  Index choices() const { return choices_; }

 private:
  const Tokenizer& tokenizer_;
  std::string model_name_;
  std::uint64_t key_;
  std::time_t created_;
  bool is_streamed_;
  Index choices_;
  Index prompt_tokens_ = 0;
  std::vector<PreparedRequest> requests_;
  std::vector<Completion> streamed_;
};

}  // namespace tarn::api

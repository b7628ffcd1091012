#pragma once

#include <memory>
#include <span>

#include "models/service/completion.h"
#include "models/service/model.h"

// The HTTP APIs, as translations to and from the service's requests and events. Nothing here knows of sockets.
namespace tarn::api {

// For the fields that a request's body leaves out.
struct RequestDefaults {
  Settings settings;
  std::optional<std::string> system_prompt;  // as in ChatInput
  TokenizerOptions tokenizer;
  LabelOptions labelling = {};
};

// What a route needs to know besides the body: the model, the server's defaults, and the call's id and time.
struct CallContext {
  const Model& model;
  const RequestDefaults& defaults;
  std::string_view model_name;  // as the server lists it
  Index context_size;
  std::uint64_t key;                                       // the ids in the response are made from it
  std::time_t created;                                     // the time that the response gives
  std::function<void(std::string_view)> on_unknown_field;  // which is then ignored
};

// The tokens of a call. A prompt counts once, however many choices it has.
struct Usage {
  Index prompt = 0;
  Index cached = 0;  // of the prompt
  Index generated = 0;
};

// One call of an API, read and checked: the requests that it makes of the model, and the writer of its response. It
// refers to the Model, but not to the rest of its CallContext.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // One for each prompt and choice, or none if the model need not run. To be called once.
  virtual std::vector<PreparedRequest> take_requests() = 0;

  virtual bool is_streamed() const = 0;

  // With no completions, only the prompts count.
  virtual Usage usage(std::span<const Completion> completions) const = 0;

  // The body of a response that is not streamed. No request has failed or been cancelled.
  virtual OrderedJson whole(std::span<const Completion> completions) const = 0;

  // A streamed response, as server-sent events, of which any may be empty: open(), add() for each event of each request
  // but Failed, and close() once all are Done. After fail() nothing follows.
  virtual std::string open() = 0;
  virtual std::string add(Index request, const Event& event) = 0;
  virtual std::string close() = 0;
  virtual std::string fail(const Error& error) = 0;
  // What to send during a long silence.
  virtual std::string keep_alive() { return ": keep-alive\n\n"; }
};

// For a call that is answered without running the model.
std::unique_ptr<Exchange> answer_at_once(OrderedJson response);

}  // namespace tarn::api

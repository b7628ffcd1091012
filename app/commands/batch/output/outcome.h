#pragma once

#include "models/io/common/json_file.h"

namespace tarn::batch {

// Without the log-probabilities, which may be far larger than the rest. It is a discarded value if the text is no JSON.
Json parse_output_line(std::string_view text);

// What a line of an output says, whichever API's shape it has. Of several choices, this is the first.
struct Outcome {
  explicit Outcome(const Json& line);

  // The answer as JSON, or nothing if it is none, or was cut short.
  std::optional<OrderedJson> value() const;

  std::optional<std::string> error;
  std::string answer;
  std::string finish_reason;  // as in a chat completion
  bool is_truncated = false;  // any of its choices
  Json confidence;            // a number for a label, an object for a schema's fields, or null

 private:
  void read_choices(const Json& choices);
  void read_response(const Json& response);
  void read_message(const Json& message);
};

}  // namespace tarn::batch

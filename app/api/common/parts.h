#pragma once

#include "app/api/common/model_exchange.h"

// What Responses and Anthropic's Messages have in common: one answer, as a list of parts, which the former calls output
// items and the latter content blocks.
namespace tarn::api {

struct Part {
  enum class Kind { kReasoning, kText, kToolCall };

  Kind kind;
  std::string text;       // of a call, its arguments
  std::string name = {};  // of a call's tool
};

// The reasoning, the text and then the calls, as far as there are any.
std::vector<Part> parts_of(const Completion& answer);

class PartsExchange : public ModelExchange {
 protected:
  PartsExchange(const Field& body, const CallContext& context) : ModelExchange(body, context, /*choices=*/1) {}

  // What to send of a part. One ends before the next begins, and it begins with no text.
  virtual std::string begin_part(Index index, const Part& part) = 0;
  virtual std::string extend_part(Index index, const Part& part, const std::string& more) = 0;
  virtual std::string end_part(Index index, const Part& part) = 0;

  // Those that have begun.
  std::span<const Part> streamed_parts() const { return parts_; }

 private:
  std::string on_event(Index request, const Event& event) final;
  std::string begin(Part part);
  std::string extend(Part::Kind kind, const std::string& more);
  std::string end();

  std::vector<Part> parts_;
};

}  // namespace tarn::api

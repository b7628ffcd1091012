#pragma once

#include <memory>
#include <optional>

#include "core/function_ref.h"
#include "models/tools/argument_reader.h"

namespace tarn::tools {

// Where in an answer the calls may begin.
enum class CallsBegin {
  kAnywhere,
  kAtStart,     // any other answer is JSON, whose strings may hold anything
  kAfterStart,  // which was in the prompt
};

// A streaming tool-call parser: splits an answer into its text and the calls that follow it. It holds back whatever may
// yet turn out to be part of a marker, and the white space before one.
//
// It reads all that answer_grammar() allows. Of any other answer, it gives the calls up to the first fault.
class CallParser {
 public:
  enum class Part { kText, kName, kArguments };  // a name begins a call; arguments are pieces of JSON
  using Listener = FunctionRef<void(Part, std::string_view)>;

  // This may compile the schemas. Its copies share the result, and must stay on one thread.
  CallParser(std::shared_ptr<const ToolSet> tools, CallsBegin where)
      : tools_(std::move(tools)),
        json_arguments_(json_arguments(*tools_)),
        where_(where),
        is_at_start_(where != CallsBegin::kAfterStart) {}

  // `text` is valid UTF-8.
  void push(std::string_view text, Listener listener);
  void finish(Listener listener);

 private:
  enum class Next { kText, kFirstCall, kArguments, kAfterArguments, kNextCall, kNextBlock, kNothing };

  Match step(std::string_view& text, Listener listener);
  Match read_text(std::string_view& text, Listener listener);
  Match read_name(std::string_view& text, const Marker& before, Listener listener);
  Match read_block_opening(std::string_view& text, Listener listener);
  Match begins_with_call(std::string_view text) const;
  const CallFormat& format() const { return *tools_->format; }

  std::shared_ptr<const ToolSet> tools_;
  std::shared_ptr<grammar::Automaton> json_arguments_;
  CallsBegin where_;
  bool is_at_start_;
  Next next_ = Next::kText;
  std::string held_;
  std::optional<ArgumentReader> arguments_;
};

}  // namespace tarn::tools

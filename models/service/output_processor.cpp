#include "models/service/output_processor.h"

#include <utility>

#include "core/strings.h"

namespace tarn {
namespace {

void report_text(std::string text, OutputProcessor::Listener listener) {
  if (!text.empty()) listener(event::Text{std::move(text)});
}

}  // namespace

void OutputProcessor::expect_tool_calls(tools::CallParser parser, std::span<const Token> markers,
                                        std::vector<std::string> stops) {
  parser_.expect_tool_calls();
  calls_ = {std::move(parser), markers, ReasoningParser(ReasoningParser::Part::kAnswer, std::move(stops))};
}

void OutputProcessor::add(Token token, Listener listener) {
  const bool is_marker = calls_ && contains(calls_->markers, token);
  std::string bytes = spelling_in_answer(tokenizer_, token, is_marker ? Tokenizer::Controls::kAsTokens : controls_);
  if (std::exchange(strips_space_, false) && bytes.starts_with(' ')) bytes.erase(0, 1);
  report(parser_.push(bytes), /*is_last=*/false, listener);
}

void OutputProcessor::finish(Listener listener) { report(parser_.finish(), /*is_last=*/true, listener); }

void OutputProcessor::report(ReasoningParser::Text text, bool is_last, Listener listener) {
  if (!text.reasoning.empty()) listener(event::Reasoning{std::move(text.reasoning)});
  if (!calls_) return report_text(std::move(text.answer), listener);

  const auto on_part = [&](tools::CallParser::Part part, std::string_view piece) { report(part, piece, listener); };
  const bool has_headers = tokenizer_.reasoning_tags().has_headers();  // which tell the calls from the text
  if (has_headers) on_part(tools::CallParser::Part::kText, text.answer);
  calls_->parser.push(has_headers ? text.tool_call : text.answer, on_part);
  if (!is_last) return;
  calls_->parser.finish(on_part);
  report_text(calls_->text.finish().answer, listener);
}

void OutputProcessor::report(tools::CallParser::Part part, std::string_view text, Listener listener) {
  using enum tools::CallParser::Part;
  if (part == kText) return report_text(calls_->text.push(text).answer, listener);
  if (found_stop_string()) return;
  if (part == kArguments) return listener(event::ToolArguments{std::string(text)});
  report_text(calls_->text.finish().answer, listener);
  listener(event::ToolCall{std::string(text)});
}

}  // namespace tarn

#include "app/commands/chat/transcript.h"

#include "app/commands/chat/conversation.h"
#include "app/terminal/markdown/blocks.h"
#include "core/strings.h"
#include "core/text_file.h"
#include "core/utf8.h"

namespace tarn::chat {
namespace {

constexpr std::string_view kTranscriptMark = "<!-- A transcript from tarn chat -->";

// What closes a code block that the text leaves open, as a cut answer may. That block would take in all that follows.
std::string missing_fence(std::string_view text) {
  std::optional<markdown::CodeFence> open;
  for (const std::string_view line : split(text, '\n')) {
    if (!open) {
      open = markdown::CodeFence::parse(markdown::parse_line_start(line));
    } else if (open->is_closed_by(line)) {
      open.reset();
    }
  }
  return open ? "\n" + open->closing_line() : "";
}

std::string section_of(const OrderedJson& message) {
  std::string role = message["role"].get<std::string>();
  if (!role.empty() && role[0] >= 'a' && role[0] <= 'z') role[0] = static_cast<char>(role[0] - 'a' + 'A');
  std::string section = fmt::format("\n## {}\n", role);
  const ReasoningParser::Text text = text_of(message);
  if (!text.reasoning.empty()) {
    section += fmt::format("\n<details>\n<summary>Reasoning</summary>\n\n{}{}\n\n</details>\n", text.reasoning,
                           missing_fence(text.reasoning));
  }
  if (!text.answer.empty()) section += fmt::format("\n{}{}\n", trim_right(text.answer), missing_fence(text.answer));
  if (const OrderedJson& calls = member(message, "tool_calls"); !calls.empty())
    section += fmt::format("\n```json\n{}\n```\n", calls.dump(2));
  return section;
}

}  // namespace

std::string transcript_of(const OrderedJson& messages, const std::string& model) {
  std::string text = fmt::format("{}\n# Chat with `{}`\n", kTranscriptMark, model);
  for (const OrderedJson& message : messages) text += section_of(message);
  return escape_controls(with_plain_newlines(text), "\n\t");  // since it may well be shown with cat
}

bool is_transcript(std::string_view text) { return text.starts_with(kTranscriptMark); }

}  // namespace tarn::chat

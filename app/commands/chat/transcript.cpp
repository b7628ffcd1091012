#include "app/commands/chat/transcript.h"

#include "app/commands/chat/conversation.h"
#include "core/strings.h"
#include "core/text_file.h"
#include "core/utf8.h"

namespace tarn::chat {
namespace {

constexpr std::string_view kTranscriptMark = "<!-- A transcript from tarn chat -->";

// What closes a code block that the text leaves open, as a cut answer may. That block would take in all that follows.
std::string missing_fence(std::string_view text) {
  constexpr size_t kMinFenceLength = 3;
  std::string_view open;  // with its indentation
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view rest = trim(line);
    if (!rest.starts_with('`') && !rest.starts_with('~')) continue;
    const std::string_view fence = rest.substr(0, rest.find_first_not_of(rest[0]));
    if (!open.empty()) {
      if (fence == rest && fence.starts_with(trim(open))) open = {};
    } else if (fence.size() >= kMinFenceLength && (rest[0] == '~' || !contains(rest.substr(fence.size()), '`'))) {
      open = line.substr(0, line.find(fence) + fence.size());
    }
  }
  return open.empty() ? "" : fmt::format("\n{}", open);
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

#include "app/commands/chat/entries.h"

#include <utility>

#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/strings.h"
#include "core/text_file.h"

namespace tarn::chat {
namespace {

constexpr std::string_view kFence = R"(""")";

// A path, or a comment in C, is a message.
bool starts_with_command(std::string_view text) {
  const std::string word = ascii_lower(text.substr(0, text.find_first_of(kWhiteSpace)));
  return word.starts_with('/') && word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string::npos;
}

}  // namespace

Entries::Entries(LineEditor::Completer complete) {
  if (input_is_terminal()) {
    editor_.emplace(std::move(complete));
  } else {
    lines_.emplace("-");
  }
}

std::optional<Entry> Entries::next() {
  std::optional<std::string> text = next_line(">>> ");
  if (!text) return {};
  const bool is_command = starts_with_command(*text);
  // A fence opens a message, or a command's argument.
  const size_t fence = is_command ? text->find_first_not_of(' ', text->find(' ')) : 0;
  const auto inside = [&] { return trim_right(std::string_view(*text).substr(fence + kFence.size())); };
  const bool opens = fence != std::string::npos && text->find(kFence) == fence;
  const bool spans_lines = opens && inside().find(kFence) == std::string_view::npos;
  while (spans_lines && !inside().ends_with(kFence)) {
    const std::optional<std::string> more = next_line("... ");
    if (!more)
      throw Error(fmt::format("the input ended within {}, so that message was not sent", kFence),
                  fmt::format("close it with {}", kFence));
    *text += "\n" + *more;
  }
  if (editor_ && !trim(*text).empty()) editor_->remember(*text);
  require_text(*text, "the message");
  // Any other fences are part of the message, as in pasted docstrings.
  if (!spans_lines && !(opens && inside().find(kFence) + kFence.size() == inside().size()))
    return Entry{*text, is_command};
  std::string_view message = inside().substr(0, inside().size() - kFence.size());
  if (message.starts_with('\n')) message.remove_prefix(1);
  if (message.ends_with('\n')) message.remove_suffix(1);
  return Entry{text->substr(0, fence).append(message), is_command};
}

std::optional<std::string> Entries::next_line(const char* prompt) {
  return editor_ ? editor_->read(prompt) : lines_->next();
}

}  // namespace tarn::chat

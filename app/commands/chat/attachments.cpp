#include "app/commands/chat/attachments.h"

#include <filesystem>
#include <optional>
#include <vector>

#include "app/cli/prompt_flags.h"
#include "app/commands/chat/paths.h"
#include "app/terminal/streams.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/interruption.h"
#include "core/strings.h"
#include "core/units.h"

namespace tarn::chat {
namespace {

std::string read_attachment(const std::string& path) {
  std::string text = read_text_file(path == "-" ? "./-" : path);
  if (trim(text).empty()) throw Error(At(path), "the file is empty", "give another");
  return text;
}

// A pattern may match anything, so what is not a text file is skipped.
std::optional<std::string> read_match(const std::string& path) {
  try {
    std::error_code ignored;
    if (std::filesystem::is_directory(path, ignored)) throw Error("it is a folder");
    if (!std::filesystem::is_regular_file(path, ignored)) throw Error("it is not a regular file");
    return read_attachment(path);
  } catch (const Error& error) {
    log::warn("{} is skipped: {}", path, error.cause());
    return {};
  }
}

// The length of the folder that these sorted paths share, with its slash.
size_t shared_folder_size(const std::vector<std::string>& paths) {
  return paths.front().substr(0, common_prefix(paths.front(), paths.back())).rfind('/') + 1;
}

}  // namespace

void Attachments::add(const std::string& path_or_pattern, const ChatModel& model) {
  const bool has_wildcards = is_pattern(path_or_pattern);
  const std::vector<std::string> paths = has_wildcards ? paths_matching(path_or_pattern) : std::vector{path_or_pattern};
  const size_t folder_size = shared_folder_size(paths);
  Attachments all = *this;
  std::vector<std::string> notices;
  for (const std::string& path : paths) {
    check_interrupt();
    const std::optional<std::string> text = has_wildcards ? read_match(path) : read_attachment(path);
    if (!text) continue;
    const Index tokens = at_place(path, [&] { return model.count_tokens(*text); });
    if (all.tokens_ + tokens >= model.context()) {
      const bool is_alone = all.tokens_ == 0;
      throw Error(fmt::format("{} has {} tokens{}, and the context holds {}", path, tokens,
                              is_alone ? "" : fmt::format(" and the files before it {}", all.tokens_), model.context()),
                  is_alone ? "shorten it, or raise -c" : "attach fewer, or raise -c");
    }
    all.tokens_ += tokens;
    all.text_ += cli::attachment(path.substr(folder_size), *text);
    notices.push_back(fmt::format("{} ({})", path, count_of(tokens, "token")));
  }
  if (notices.empty()) throw Error(At(path_or_pattern), "no text file matches", "give another pattern");
  *this = std::move(all);
  for (const std::string& notice : notices) log::info("{} goes with your next message", notice);
}

}  // namespace tarn::chat

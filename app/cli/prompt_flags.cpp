#include "app/cli/prompt_flags.h"

#include <filesystem>

#include "app/terminal/streams.h"
#include "core/text_file.h"
#include "core/utf8.h"

namespace tarn::cli {
namespace {

std::string read_prompt_file(const std::string& path, bool is_raw) {
  return is_raw ? decode_text(read_input(path)) : read_text_file(path);
}

std::string base_name(const std::string& path) { return std::filesystem::path(path).filename().string(); }

}  // namespace

void PromptFlags::define(const Flags& flags, const std::string& prompt_help) {
  const Flags group = flags.under("Text");
  group.option("-p,--prompt", "TEXT", text_, literal_text("the prompt", "-f"), prompt_help);
  group.positional("-p", "PROMPT");
  const auto add_path = [this](const std::string& path) {
    if (!contains(paths_, path)) paths_.push_back(path);
  };
  group.action("-f,--file", "FILE", add_path,
               "A file with the prompt, or to go before it under its name; may be repeated, and - is standard input");
}

std::string PromptFlags::read(bool is_raw) const {
  if (!text_ && paths_.size() == 1) return read_prompt_file(paths_[0], is_raw);
  if (text_ && !is_raw) require_text(*text_, "--prompt");
  std::string files;
  for (const std::string& path : paths_) {
    const std::string contents = read_prompt_file(path, is_raw);
    if (!is_raw && trim(contents).empty()) throw Error(At(input_name(path)), "the file is empty", "leave it out");
    files += is_raw ? contents : attachment(name_of(path), contents);
  }
  if (text_) return files + *text_;
  return is_raw ? files : std::string(trim_right(files));
}

std::string PromptFlags::read_with_input(bool is_raw) const {
  if (!is_given()) {
    if (input_is_terminal())
      throw UsageError("there is no text",
                       "give a prompt or -f FILE, or pipe it in; for a conversation, use tarn chat");
    return read_prompt_file("-", is_raw);
  }
  std::string prompt = read(is_raw);
  if (!text_ || contains(paths_, "-") || input_is_terminal()) return prompt;
  const std::string piped = read_prompt_file("-", is_raw);
  // An instruction and a document must not run into each other.
  const bool touch = !prompt.empty() && !piped.empty() && trim_right(prompt) == prompt && trim_left(piped) == piped;
  return prompt + (touch && !is_raw ? "\n\n" : "") + piped;
}

// Without its folder, unless that is what tells two files apart.
std::string PromptFlags::name_of(const std::string& path) const {
  return std::ranges::count(paths_, base_name(path), base_name) > 1 || path == "-" ? input_name(path) : base_name(path);
}

std::string attachment(std::string_view name, std::string_view text) {
  return fmt::format("{}:\n{}\n\n", to_valid_utf8(name), trim_right(text));
}

}  // namespace tarn::cli

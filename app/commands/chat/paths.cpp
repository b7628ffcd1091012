#include "app/commands/chat/paths.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "core/error.h"
#include "core/os/interruption.h"
#include "core/strings.h"

namespace tarn::chat {
namespace {

std::vector<std::string> glob_matches(const std::string& pattern) {
  glob_t found = {};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  if (glob(pattern.c_str(), GLOB_BRACE | GLOB_TILDE | GLOB_NOSORT, nullptr, &found) == GLOB_NOSPACE)
    throw std::bad_alloc();
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

std::string escaped_for_glob(std::string_view path) {
  std::string pattern;
  for (const char character : path) {
    if (contains(std::string_view(R"(\*?[{},~)"), character)) pattern += '\\';
    pattern += character;
  }
  return pattern;
}

// glob() lacks **/, which stands for any number of folders. As in a shell, it enters no hidden folder and no link.
void add_glob_matches(const std::string& pattern, std::vector<std::string>& paths) {
  constexpr std::string_view kAnyFolders = "**/";
  check_interrupt();
  const size_t at = ("/" + pattern).find("/**/");
  if (at == std::string::npos) {
    for (std::string& path : glob_matches(pattern)) paths.push_back(std::move(path));
    return;
  }
  add_glob_matches(pattern.substr(0, at) + pattern.substr(at + kAnyFolders.size()), paths);
  for (const std::string& folder : glob_matches(pattern.substr(0, at) + "*")) {
    std::error_code ignored;
    if (std::filesystem::is_directory(std::filesystem::symlink_status(folder, ignored)))
      add_glob_matches(escaped_for_glob(folder) + "/" + pattern.substr(at), paths);
  }
}

}  // namespace

std::string unquoted(const std::string& text) {
  const bool is_quoted =
      text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.find(text[0], 1) == text.size() - 1;
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

std::string path_of(const std::string& typed) {
  const std::string path = replace_all(unquoted(typed), "\\ ", " ");
  if (path == "-") return "./-";
  return path.starts_with("~/") ? environment("HOME") + path.substr(1) : path;
}

std::vector<std::string> paths_beside(const std::string& typed) {
  const std::string folder = typed.substr(0, typed.rfind('/') + 1);
  std::vector<std::string> paths;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder.empty() ? "." : path_of(folder), ignored))
    paths.push_back(folder + entry.path().filename().string() + (entry.is_directory(ignored) ? "/" : ""));
  return paths;
}

bool is_pattern(const std::string& path) {
  std::error_code ignored;
  return path.find_first_of("*?[{") != std::string::npos && !std::filesystem::exists(path, ignored);
}

std::vector<std::string> paths_matching(const std::string& pattern) {
  std::vector<std::string> paths;
  add_glob_matches(pattern, paths);
  if (paths.empty())
    throw Error(At(pattern), "no file matches", "check the pattern, and the folder that it starts from");
  std::ranges::sort(paths);
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());  // as from {a*,*b}
  return paths;
}

}  // namespace tarn::chat

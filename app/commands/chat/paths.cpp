#include "app/commands/chat/paths.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "core/error.h"
#include "core/strings.h"

namespace tarn::chat {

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
  glob_t found = {};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  const int outcome = glob(pattern.c_str(), GLOB_BRACE | GLOB_TILDE | GLOB_NOSORT, nullptr, &found);
  if (outcome == GLOB_NOSPACE) throw std::bad_alloc();
  if (outcome != 0)
    throw Error(At(pattern), "no file matches", "check the pattern, and the folder that it starts from");
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(paths);
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());  // as from {a*,*b}
  return paths;
}

}  // namespace tarn::chat

#pragma once

#include <string>
#include <vector>

// Paths as they are typed at the prompt.
namespace tarn::chat {

// Without a pair of quotes around the whole text.
std::string unquoted(const std::string& text);

// As a shell would take it, or as a terminal writes a file that is dropped on it.
std::string path_of(const std::string& typed);

// All that is in the folder which this start of a path names, as it would be typed.
std::vector<std::string> paths_beside(const std::string& typed);

// Whether it has wildcards, and is not the name of a file as it stands.
bool is_pattern(const std::string& path);

// Sorted, and with **/ for any number of folders. Throws if there are none.
std::vector<std::string> paths_matching(const std::string& pattern);

}  // namespace tarn::chat

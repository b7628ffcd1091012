#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace tarn::cli {

// Rewrites the words that follow a command as CLI11 needs them. It expands short forms, and gives each positional
// argument the flag that it stands for (see Flags::positional). What makes no sense is left for CLI11 to refuse.
std::vector<std::string> normalize_arguments(const CLI::App& command, std::vector<std::string> words);

}  // namespace tarn::cli

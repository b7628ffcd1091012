#pragma once

#include <unistd.h>

#include <string>
#include <vector>

namespace tarn {

// Becomes a fresh tarn with these arguments. Returns only if that fails.
inline void replace_process(std::vector<std::string> arguments) {
  std::string name = "tarn";
  std::vector<char*> pointers = {name.data()};
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  execv("/proc/self/exe", pointers.data());
}

}  // namespace tarn

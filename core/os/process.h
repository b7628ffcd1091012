#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace tarn {

// A path that opens the running program, even if its file has since been replaced.
std::string own_executable();

// Becomes a fresh tarn with these arguments. Returns only if that fails.
void replace_process(std::vector<std::string> arguments, const std::string& program = own_executable());

// Kills a child that has not been waited for, and all the processes under it. Unlike a process group of its own, this
// leaves them within reach of the terminal's Ctrl-C until then.
void kill_process_tree(pid_t root);

// Has the system kill this process when its parent ends.
void end_with_parent();

}  // namespace tarn

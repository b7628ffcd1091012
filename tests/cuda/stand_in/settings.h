#pragma once

#include <string>
#include <string_view>

namespace stand_in {

// TARN_STAND_IN sets these, as in "reverse=1,memory=8000000".
struct Settings {
  bool reverse = false;  // the order of blocks, warps and lanes
  int driver = 13000;    // its version; zero for none
  int devices = 1;
  int capability = 80;
  bool pools = true;
  size_t memory = size_t{4} << 30;
  std::string skip_barrier;   // FILE:LINE
  std::string fail;           // the name of a call
  bool list_kernels = false;  // prints the name of each kernel that could be broken, as it is launched
  std::string broken;         // one of those names
  float damage = 2;           // what the last row of that kernel's result is multiplied by
};

Settings& settings();

// Ends the process with status 70, since a real GPU would give no second chance either.
[[noreturn]] void violation(std::string_view what);

}  // namespace stand_in

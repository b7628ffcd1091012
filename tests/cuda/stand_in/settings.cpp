#include "tests/cuda/stand_in/settings.h"

#include <unistd.h>

#include <cstdio>

#include "core/strings.h"

namespace stand_in {
namespace {

Settings read_settings() {
  Settings read;
  const std::string text = tarn::environment("TARN_STAND_IN");
  for (const std::string_view item : tarn::split(text, ',')) {
    const std::string_view key = item.substr(0, item.find('='));
    const std::string value(item.substr(item.find('=') + 1));
    if (key == "reverse") read.reverse = value == "1";
    if (key == "driver") read.driver = std::stoi(value);
    if (key == "devices") read.devices = std::stoi(value);
    if (key == "capability") read.capability = std::stoi(value);
    if (key == "pools") read.pools = value == "1";
    if (key == "memory") read.memory = std::stoull(value);
    if (key == "skip_barrier") read.skip_barrier = value;
    if (key == "fail") read.fail = value;
    if (key == "list_kernels") read.list_kernels = value == "1";
    if (key == "broken") read.broken = value;
    if (key == "damage") read.damage = std::stof(value);
  }
  return read;
}

}  // namespace

Settings& settings() {
  static Settings& current = *new Settings(read_settings());  // the check for leaks reads it after main
  return current;
}

void violation(std::string_view what) {
  std::fprintf(stderr, "CUDA stand-in: %.*s\n", static_cast<int>(what.size()), what.data());
  _exit(70);
}

}  // namespace stand_in

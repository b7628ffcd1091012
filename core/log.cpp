#include "core/log.h"

#include <atomic>

namespace tarn::log {
namespace {

std::atomic<Level> lowest_level = Level::kInfo;
std::atomic<Sink> current_sink = nullptr;

}  // namespace

void set_sink(Sink sink) { current_sink = sink; }

void set_level(Level lowest_shown) { lowest_level = lowest_shown; }

bool shows(Level level) { return level >= lowest_level; }

void write(Level level, std::string_view message) {
  if (const Sink sink = current_sink; sink != nullptr && shows(level)) sink(level, message);
}

}  // namespace tarn::log

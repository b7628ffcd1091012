#pragma once

#include <spdlog/fmt/fmt.h>

#include <string_view>
#include <utility>

// Messages for people. They go nowhere until the program sets a sink. Any thread may write one.
namespace tarn::log {

enum class Level { kDebug, kInfo, kWarning, kError };

using Sink = void (*)(Level level, std::string_view message);

void set_sink(Sink sink);
void set_level(Level lowest_shown);
bool shows(Level level);
void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kDebug, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kInfo, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kWarning, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace tarn::log

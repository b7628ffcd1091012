#include "app/terminal/log_sink.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

#include "core/utf8.h"

namespace tarn {

void log_to_stderr(log::Level level, std::string_view message) {
  static spdlog::logger logger = [] {
    spdlog::logger created("tarn", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    created.set_pattern("%n: %v");
    return created;
  }();
  const char* label = level == log::Level::kError ? "error: " : level == log::Level::kWarning ? "warning: " : "";
  logger.info("{}{}", label, escape_controls(message));
}

}  // namespace tarn

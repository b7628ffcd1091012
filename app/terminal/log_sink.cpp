#include "app/terminal/log_sink.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <memory>
#include <mutex>

#include "app/terminal/streams.h"
#include "core/utf8.h"

namespace tarn {
namespace {

// spdlog's own sink for standard error would wait for a stalled reader even after an interrupt.
class AsideSink final : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    write_aside({line.data(), line.size()});
  }

  void flush_() override {}
};

}  // namespace

void log_to_stderr(log::Level level, std::string_view message) {
  static spdlog::logger logger = [] {
    spdlog::logger created("tarn", std::make_shared<AsideSink>());
    created.set_pattern("%n: %v");
    return created;
  }();
  const char* label = level == log::Level::kError ? "error: " : level == log::Level::kWarning ? "warning: " : "";
  logger.info("{}{}", label, escape_controls(message));
}

}  // namespace tarn

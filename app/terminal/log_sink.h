#pragma once

#include "core/log.h"

namespace tarn {

// Writes a message to standard error, as one line whatever the names in it hold.
void log_to_stderr(log::Level level, std::string_view message);

}  // namespace tarn

#pragma once

#include "core/error.h"

namespace tarn::cli {

// An error's line for someone at the command line. Code below app/ knows no flags, so this adds those of its remedy.
std::string error_message(const Error& error);

}  // namespace tarn::cli

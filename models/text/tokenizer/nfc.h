#pragma once

#include <string>
#include <string_view>

namespace tarn {

// Unicode's composed normal form of valid UTF-8, in near-linear time.
std::string to_nfc(std::string_view text);

}  // namespace tarn

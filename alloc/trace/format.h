#pragma once

#include <string_view>

#include "core/basics.h"

// An allocation trace is a line that names the format and its version, and then CSV. docs/allocators.md describes it.
namespace tarn {

inline constexpr std::string_view kTraceSignature = "# tarn allocation trace version ";
inline constexpr Index kTraceVersion = 1;
inline constexpr std::string_view kTraceColumns = "event,block,pool,bytes,phase,operation";

// An editor may have put a byte order mark before the signature.
inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

}  // namespace tarn

#include "app/cli/error_message.h"

namespace tarn::cli {
namespace {

std::string_view flags_for(ErrorCode code) {
  using enum ErrorCode;
  switch (code) {
    case kContextLengthExceeded: return "-c";
    case kNotAModel: return "-m";
    case kNotInCache: return "`tarn models`";
    case kNotAnAdapter: return "--lora";
    case kAdapterMismatch: return "-m and --lora";
    case kNoChatTemplate: return "--raw and --chat-template-file";
    case kBadChatTemplate: return "--chat-template-file";
    case kNotExportable: return "--weights";
    case kDraftModel: return "-md";
    case kMemoryLimit: return "--memory-limit";
    case kWeightsTooLarge: return "--memory-limit and --resident-weights";
    case kKvCacheTooLarge: return "--memory-limit, -c, -ub and --kv";
    case kGraphsTooLarge: return "--memory-limit and --graphs";
    case kThreads: return "-t";
    case kInstructionSet: return "--isa";
    case kDevice: return "--device";
    case kAllocator: return "--allocator";
    case kTraceFile: return "--alloc-trace";
    default: return "";
  }
}

}  // namespace

std::string error_message(const Error& error) {
  const std::string_view flags = flags_for(error.code());
  return flags.empty() ? error.what() : fmt::format("{} (see {})", error.what(), flags);
}

}  // namespace tarn::cli

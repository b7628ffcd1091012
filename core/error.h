#pragma once

#include <spdlog/fmt/fmt.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tarn {

// What an error is about, for code that must tell errors apart: the command line adds the flag to change, and an API
// gives its own name for the failure.
enum class ErrorCode {
  kOther,

  // One request.
  kInvalidRequest,
  kInvalidJson,
  kDuplicateId,
  kUnsupportedParameter,

  kContextLengthExceeded,
  kAdapterNotFound,
  kNonFiniteLogits,
  kReaderTooSlow,

  // A server's refusals.
  kUnauthorized,
  kForbidden,
  kNoSuchRoute,
  kWrongMethod,
  kRequestTimeout,
  kBodyTooLarge,
  kHeadersTooLarge,
  kQueueFull,
  kUnavailable,  // it has too many connections, or is shutting down

  // The model's files.
  kNotAModel,
  kNotInCache,
  kNotAnAdapter,
  kAdapterMismatch,  // with the model, or one of the two is given as the other
  kNoChatTemplate,
  kBadChatTemplate,
  kNotExportable,
  kDraftModel,

  // The machine.
  kMemoryLimit,
  kWeightsTooLarge,  // these three, for that limit
  kKvCacheTooLarge,
  kGraphsTooLarge,
  kThreads,
  kInstructionSet,
  kDevice,
  kAllocator,
  kTraceFile,
};

// Where an error lies: a file, a line in it, or a field.
struct At {
  explicit At(std::string_view place) : text(place) {}
  std::string text;
};

// A failure that the user can act on. what() is one line, "place: cause; remedy". It names no flag, since it may reach
// the user through an API.
class Error : public std::runtime_error {
 public:
  Error(At place, std::string cause, std::string remedy = {}, ErrorCode code = ErrorCode::kOther);
  explicit Error(std::string cause, std::string remedy = {}, ErrorCode code = ErrorCode::kOther);

  ErrorCode code() const { return code_; }
  const std::string& place() const { return place_; }
  const std::string& cause() const { return cause_; }
  const std::string& remedy() const { return remedy_; }

  // The same error inside a larger place, such as the file that a field is in.
  Error within(std::string_view outer) const;
  Error with_remedy(std::string remedy) const { return {At(place_), cause_, std::move(remedy), code_}; }
  Error with_code(ErrorCode code) const { return {At(place_), cause_, remedy_, code}; }

 private:
  ErrorCode code_;
  std::string place_;
  std::string cause_;
  std::string remedy_;
};

// The caller's own options are wrong, as opposed to a file or the machine.
class UsageError : public Error {
 public:
  using Error::Error;
  explicit UsageError(const Error& error) : Error(error) {}
};

// Runs `work`, and puts any Error that comes out of it within `place`.
template <class Work>
auto at_place(std::string_view place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.place().starts_with(place)) throw;
    throw error.within(place);
  }
}

// Runs `work`, and gives this code to any Error that comes out of it without one.
template <class Work>
auto with_default_code(ErrorCode code, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOther) throw;
    throw error.with_code(code);
  }
}

std::string describe_errno(int code);

// "a, b, c": the choices that an error offers.
template <class Range, class Name>
std::string list_names(const Range& items, Name name) {
  std::string list;
  for (const auto& item : items) list += fmt::format("{}{}", list.empty() ? "" : ", ", std::invoke(name, item));
  return list;
}

}  // namespace tarn

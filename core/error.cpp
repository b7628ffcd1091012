#include "core/error.h"

#include <system_error>
#include <utility>

namespace tarn {
namespace {

std::string joined(const std::string& first, std::string_view separator, const std::string& second) {
  return first.empty() || second.empty() ? first + second : fmt::format("{}{}{}", first, separator, second);
}

}  // namespace

Error::Error(At place, std::string cause, std::string remedy, ErrorCode code)
    : std::runtime_error(joined(joined(place.text, ": ", cause), "; ", remedy)),
      code_(code),
      place_(std::move(place.text)),
      cause_(std::move(cause)),
      remedy_(std::move(remedy)) {}

Error::Error(std::string cause, std::string remedy, ErrorCode code)
    : Error(At(""), std::move(cause), std::move(remedy), code) {}

Error Error::within(std::string_view outer) const {
  return {At(joined(std::string(outer), ": ", place_)), cause_, remedy_, code_};
}

std::string describe_errno(int code) { return std::generic_category().message(code); }

}  // namespace tarn

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "core/basics.h"

namespace tarn::batch {

// The two settings that a job may raise, since an answer that has finished does not depend on them.
struct TokenLimits {
  Index max_tokens;  // kUnlimited for none
  Index context;

  // As in "-n 16", of those that differ from the other's.
  std::string flags_unlike(const TokenLimits& other) const;
  TokenLimits raised_to(const TokenLimits& other) const;
  bool operator==(const TokenLimits&) const = default;
};

// A job's fingerprint: all that its answers depend on besides their requests. It is written into the id of each line,
// with the request's key, so that an output needs no second file to be resumed or merged.
struct Stamp {
  // What version 2 of the id adds.
  struct Details {
    std::uint64_t settings;  // without the limits
    TokenLimits limits;
    std::string digest;  // from digest_of()
  };

  std::string date;  // YYYY-MM-DD
  std::uint64_t model = 0;
  std::uint64_t settings = 0;  // with the limits of the job's first run, and the date if the template reads it
  std::optional<Details> details = {};

  std::string id(std::uint64_t key) const;

  // Nothing if this is no id of tarn's. Throws if it is of a later version.
  static std::optional<std::pair<Stamp, std::uint64_t>> read(std::string_view id);

  // What sets the other apart, as in "another model"; empty if nothing does, or only limits that both tell.
  std::string difference_from(const Stamp& other) const;

  // Takes on the higher limits of another line of the same job.
  void absorb(const Stamp& other);
};

// A byte for each flag, in hexadecimal: enough to tell which of them has changed. `values` is by long name, without the
// dashes.
std::string digest_of(const std::map<std::string, std::string>& values);

}  // namespace tarn::batch

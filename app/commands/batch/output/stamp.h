#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tarn::batch {

// What a job's answers depend on besides their requests. It is written into the id of each line, with the request's
// key, so that an output needs no second file to be resumed or merged.
struct Stamp {
  std::string date;  // YYYY-MM-DD
  std::uint64_t model = 0;
  std::uint64_t settings = 0;  // with the date, if the template reads it

  std::string id(std::uint64_t key) const;

  // Nothing if this is no id of tarn's. Throws if it is of a later version.
  static std::optional<std::pair<Stamp, std::uint64_t>> read(std::string_view id);

  // What sets the other apart, as in "another model"; empty if nothing does.
  std::string difference_from(const Stamp& other) const;
};

}  // namespace tarn::batch

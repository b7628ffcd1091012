#pragma once

#include <map>
#include <string_view>
#include <utility>

#include "core/units.h"

namespace tarn {

// The time that each kind of operation takes.
class Profiler {
 public:
  // The time from now on goes to this operation, whose name must outlive the profiler.
  void switch_to(std::string_view operation) {
    seconds_[std::exchange(current_, operation)] += std::exchange(clock_, {}).seconds();
  }

  // Leaves out the time since the last call.
  void resume() { clock_ = {}; }

  const std::map<std::string_view, double>& seconds() const { return seconds_; }

 private:
  std::string_view current_ = "other";
  Stopwatch clock_;
  std::map<std::string_view, double> seconds_;
};

}  // namespace tarn

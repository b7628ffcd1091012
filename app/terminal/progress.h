#pragma once

#include <string_view>

#include "core/units.h"

namespace tarn {

// One line on standard error, if that is a terminal. It is erased when the work is done.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void show(std::string_view label, Index done, Index total);
  void show_transfer(std::string_view file, Index done, Index total);
  void erase();

 private:
  Stopwatch since_drawn_;
  bool visible_ = false;
};

}  // namespace tarn

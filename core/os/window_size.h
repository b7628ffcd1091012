#pragma once

#include "core/basics.h"

namespace tarn {

// Of a terminal, in character cells.
struct WindowSize {
  Index columns = 80;
  Index rows = 24;

  bool operator==(const WindowSize&) const = default;
};

// The defaults, if the descriptor is not a terminal that knows its size.
WindowSize window_size(int descriptor);

}  // namespace tarn

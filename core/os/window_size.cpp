#include "core/os/window_size.h"

#include <sys/ioctl.h>

namespace tarn {

WindowSize window_size(int descriptor) {
  winsize window{};
  if (ioctl(descriptor, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0) return {};
  return {window.ws_col, window.ws_row};
}

}  // namespace tarn

#include "app/terminal/progress.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "app/terminal/streams.h"
#include "core/log.h"
#include "core/os/window_size.h"
#include "core/utf8.h"

namespace tarn {

void ProgressBar::show(std::string_view label, Index done, Index total) {
  if (done >= total) return erase();
  if (since_drawn_.seconds() < 0.1 || !errors_go_to_terminal() || !log::shows(log::Level::kInfo)) return;
  since_drawn_ = {};
  visible_ = true;

  // A line that wrapped could not be drawn over.
  const Index columns = window_size(STDERR_FILENO).columns;
  const Index cells = std::min<Index>(columns / 3, 30);
  const std::string bar =
      fmt::format("[{:<{}}] {:3}% ", std::string(cells * done / total, '#'), cells, 100 * done / total);
  const std::string line = to_valid_utf8((bar + escape_controls(label)).substr(0, columns - 1));
  write_aside("\r" + line + "\x1B[K");
}

void ProgressBar::show_transfer(std::string_view file, Index done, Index total) {
  show(fmt::format("{} of {}, {}", format_bytes(done), format_bytes(total), file), done, total);
}

void ProgressBar::erase() {
  if (std::exchange(visible_, false)) write_aside("\r\x1B[K");
}

}  // namespace tarn

#include "core/os/wakeup.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <climits>
#include <system_error>
#include <vector>

namespace tarn {

Wakeup::Wakeup() : counter_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!counter_.is_open()) throw std::system_error(errno, std::generic_category(), "eventfd");
}

void Wakeup::set() const { eventfd_write(descriptor(), 1); }

void Wakeup::clear() const {
  eventfd_t count = 0;
  eventfd_read(descriptor(), &count);
}

bool Wakeup::is_set() const { return wait_for_socket(descriptor(), SocketState::kReadable, {}, {}); }

bool wait_for_socket(int socket, SocketState state, std::chrono::steady_clock::time_point deadline,
                     std::initializer_list<const Wakeup*> wakeups) {
  using namespace std::chrono;
  const int events = state == SocketState::kReadable ? POLLIN : state == SocketState::kWritable ? POLLOUT : POLLRDHUP;
  std::vector<pollfd> watched = {{socket, static_cast<short>(events), 0}};
  for (const Wakeup* wakeup : wakeups) watched.push_back({wakeup->descriptor(), POLLIN, 0});
  for (;;) {
    const long left = ceil<milliseconds>(deadline - steady_clock::now()).count();
    const int ready = poll(watched.data(), watched.size(), static_cast<int>(std::clamp<long>(left, 0, INT_MAX)));
    if (ready >= 0 || errno != EINTR) return watched.front().revents != 0;
  }
}

}  // namespace tarn

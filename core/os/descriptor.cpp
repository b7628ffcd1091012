#include "core/os/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "core/os/interruption.h"

namespace tarn {
namespace {

// How often a write that has begun may be woken after an interrupt, before it is left unfinished.
constexpr int kMaxWakesToFinish = 10;

// A regular file waits for nobody, and some network file systems start a call again each time it is woken.
bool can_stall(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && !S_ISREG(status.st_mode);
}

// Whether to try again after a failed call. A parent may have left a pipe in non-blocking mode.
bool wait_until_ready(int descriptor, short event) {
  pollfd request = {descriptor, event, 0};
  return errno == EINTR || (errno == EAGAIN && (poll(&request, 1, -1) >= 0 || errno == EINTR));
}

// Does nothing if it is no pipe, or the system allows none so large.
void enlarge_pipe(int descriptor, size_t extra_bytes) {
  if (const int size = fcntl(descriptor, F_GETPIPE_SZ); size > 0)
    fcntl(descriptor, F_SETPIPE_SZ, static_cast<int>(std::min<size_t>(size + extra_bytes, INT_MAX)));
}

}  // namespace

int open_interruptibly(const std::string& path, int flags, mode_t mode) {
  struct stat status {};
  const WakeTimer timer(stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode));
  for (;;) {
    const int number = open(path.c_str(), flags | O_CLOEXEC, mode);
    if (number >= 0 || errno != EINTR) return number;
    if (is_interrupted()) throw_interrupted();
  }
}

ssize_t read_interruptibly(int descriptor, std::span<char> buffer) {
  const WakeTimer timer(can_stall(descriptor));
  for (;;) {
    check_interrupt();  // even if the read will not wait, as the input may be endless
    const ssize_t count = read(descriptor, buffer.data(), buffer.size());
    if (count >= 0 || !wait_until_ready(descriptor, POLLIN)) return count;
  }
}

bool write_interruptibly(int descriptor, std::string_view bytes) {
  const WakeTimer timer(can_stall(descriptor));
  int wakes = 0;
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t written = write(descriptor, rest.data(), rest.size());
    if (written < 0 && !wait_until_ready(descriptor, POLLOUT)) return false;
    if (written > 0) rest.remove_prefix(written);
    if (rest.empty() || !is_interrupted()) continue;
    if (rest.size() == bytes.size() || ++wakes > kMaxWakesToFinish) {
      errno = EINTR;
      return false;
    }
    if (wakes == 1) enlarge_pipe(descriptor, rest.size());
  }
  return true;
}

std::string Descriptor::path() const { return "/proc/self/fd/" + std::to_string(number_); }

Descriptor open_memory_file(const char* label) { return Descriptor(memfd_create(label, 0)); }

long raise_descriptor_limit() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (const rlimit raised = {limit.rlim_max, limit.rlim_max}; setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return static_cast<long>(std::min<rlim_t>(limit.rlim_cur, LONG_MAX));
}

}  // namespace tarn

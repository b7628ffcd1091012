#pragma once

#include <chrono>
#include <initializer_list>

#include "core/os/descriptor.h"

namespace tarn {

// An eventfd, which lets one thread wake others that are waiting for a socket.
class Wakeup {
 public:
  // Throws std::system_error if the process has no descriptor left.
  Wakeup();

  // It stays set until it is cleared.
  void set() const;
  void clear() const;
  bool is_set() const;

  int descriptor() const { return counter_.get(); }

 private:
  Descriptor counter_;
};

enum class SocketState { kReadable, kWritable, kClosedByPeer };

// Waits until the socket is in that state or broken, and then returns true. Returns false at the deadline, or once one
// of the wakeups is set.
bool wait_for_socket(int socket, SocketState state, std::chrono::steady_clock::time_point deadline,
                     std::initializer_list<const Wakeup*> wakeups);

}  // namespace tarn

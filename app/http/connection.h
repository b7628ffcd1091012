#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "app/http/message.h"
#include "core/basics.h"
#include "core/error.h"
#include "core/os/wakeup.h"

namespace tarn::http {

using Clock = std::chrono::steady_clock;

// A body up to this size never has to compete with others for memory.
inline constexpr Index kSmallBodyBytes = kMiB / 4;

struct Limits {
  Index header_bytes = kMiB / 32;
  Index body_bytes = 16 * kMiB;
  Index connections = 512;
  // For a connection to stay idle, for a whole request to arrive, and for a client to read some of its response.
  std::chrono::seconds timeout{120};
};

// What the connections of one server share.
struct SharedState {
  Limits limits;
  Wakeup stopping = {};
  std::atomic<Index> large_body_bytes = 0;
};

// The client has left or stopped reading, so there is nobody to tell.
struct ClientGone : std::exception {};

// One client's socket, for one thread. No call blocks beyond the timeout, or for long once the server is stopping.
class Connection {
 public:
  // The socket must outlive it.
  Connection(int socket, SharedState& shared);
  ~Connection();

  // For a connection that is only to be refused. It comes before any other call.
  void allow_one_quick_request();

  // Returns false if no further request came, or if the last exchange has left the connection unfit for one.
  bool await_request();

  // A request is read in two steps, so that it can be refused before its body is sent. Both throw an Error for one
  // that is malformed, too large or too slow; the first has then filled in what it could.
  void read_head(Request& request);
  void read_body(Request& request);
  // Makes room for other bodies, ahead of a long response.
  void free_body(Request& request);

  void send(const Response& response);

  // A response whose body follows in pieces.
  void begin_stream(const Response& response);
  void send_piece(std::string_view text);
  void end_stream();

  bool has_responded() const;

  // Sleeps until the deadline, or until waker() is called. Throws ClientGone, or an Error if the server is stopping.
  void wait(Clock::time_point deadline);
  // For any thread. It may outlive the connection.
  std::function<void()> waker() const;

  // Closes without losing the response, as closing with unread input would.
  void close();

  // For any thread: since when it has been waiting for the client's request, or the end of time; and a way to end that.
  Clock::time_point waiting_since() const;
  bool interrupt_if_waiting_since(Clock::time_point since) const;

 private:
  class Impl;  // hides Beast, which is slow to compile
  std::unique_ptr<Impl> impl_;
};

}  // namespace tarn::http

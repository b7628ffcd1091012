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

  // Returns false if no further request came, or if the last exchange has left the connection unfit for one.
  bool await_request();

  // A request is read in two steps, so that it can be refused before its body is sent. Both throw an Error for one
  // that is malformed, too large or too slow; the first has then filled in what it could.
  void read_head(Request& request);
  void read_body(Request& request);

  void send(const Response& response);

  // A response whose body follows in pieces.
  void begin_stream(const Response& response);
  void send_piece(std::string_view text);
  void end_stream();

  bool has_responded() const;
  void close_after_response();

  // Sleeps until the deadline, or until waker() is called. Throws ClientGone, or an Error if the server is stopping.
  void wait(Clock::time_point deadline);
  // For any thread. It may outlive the connection.
  std::function<void()> waker() const;

  // Closes without losing the response, as closing with unread input would.
  void close();

  // For any thread: since when it has been waiting for the client's request, or the end of time; and a way to end that.
  Clock::time_point waiting_since() const;
  void interrupt() const;

 private:
  class Impl;  // hides Beast, which is slow to compile
  std::unique_ptr<Impl> impl_;
};

}  // namespace tarn::http

#pragma once

#include <list>
#include <thread>

#include "app/http/handler.h"
#include "app/http/listener.h"

namespace tarn::http {

// Accepts connections on a thread of its own, and gives each a thread, so that a slow client holds up no other.
class Server {
 public:
  Server(Listener listener, const Limits& limits, Handler& handler);
  // Stops accepting, tells every connection to finish, and waits for them.
  ~Server();

 private:
  class Client;

  void accept_until_stopped(const Listener& listener);
  void accept_one(const Listener& listener);
  bool has_room();

  SharedState shared_;
  Handler& handler_;
  Wakeup client_ended_;
  std::list<Client> clients_;  // the accepting thread's alone
  std::thread acceptor_;
};

// The most connections that this process has descriptors for, once it has raised its limit on them.
Index max_possible_connections();

}  // namespace tarn::http

#include "app/http/server.h"

#include "core/error.h"

namespace tarn::http {
namespace {

using namespace std::chrono_literals;

// Beyond the limit, this many connections at a time are told so. Any more are closed without a word.
constexpr Index kMaxRefusals = 64;

// A connection that is newer than this may simply not have been read yet.
constexpr auto kMinWaitToEvict = 100ms;

}  // namespace

// A connection and its thread. One that is beyond the limit has its request refused.
class Server::Client final : Handler {
 public:
  Client(const Listener& listener, Server& server) : server_(server), socket_(listener.accept()) {}
  ~Client() override {
    if (thread_.joinable()) thread_.join();
  }

  bool is_connected() const { return socket_.is_open(); }
  bool is_admitted() const { return is_admitted_; }
  bool has_ended() const { return has_ended_; }
  Clock::time_point waiting_since() const {
    return is_admitted_ ? connection_->waiting_since() : Clock::time_point::max();
  }

  void start(bool is_admitted) {
    is_admitted_ = is_admitted;
    connection_.emplace(socket_.get(), server_.shared_);
    if (!is_admitted) connection_->allow_one_quick_request();
    thread_ = std::thread([this, &handler = is_admitted ? server_.handler_ : *this] {
      serve_connection(*connection_, handler);
      has_ended_ = true;
      server_.client_ended_.set();
    });
  }

  // Returns whether it has been waiting for long enough, and so has given up its place.
  bool try_to_evict() {
    const Clock::time_point since = waiting_since();
    if (since > Clock::now() - kMinWaitToEvict || !connection_->interrupt_if_waiting_since(since)) return false;
    is_admitted_ = false;
    return true;
  }

 private:
  void respond(Request& /*request*/, Connection& /*connection*/) override {
    throw Error(fmt::format("the server has its {} connections", server_.shared_.limits.connections),
                "try again soon, or raise its --max-connections", ErrorCode::kUnavailable);
  }
  Response refusal(const Request& request, const Error& error) override {
    return server_.handler_.refusal(request, error);
  }

  Server& server_;
  Descriptor socket_;
  std::optional<Connection> connection_;
  bool is_admitted_ = false;
  std::atomic<bool> has_ended_ = false;
  std::thread thread_;
};

Server::Server(Listener listener, const Limits& limits, Handler& handler)
    : shared_{limits},
      handler_(handler),
      acceptor_([this, owned = std::move(listener)] { accept_until_stopped(owned); }) {}

Server::~Server() {
  shared_.stopping.set();
  acceptor_.join();
}

void Server::accept_until_stopped(const Listener& listener) {
  while (!shared_.stopping.is_set()) {
    try {
      const bool has_client = wait_for_socket(listener.descriptor(), SocketState::kReadable, Clock::time_point::max(),
                                              {&shared_.stopping, &client_ended_});
      client_ended_.clear();
      clients_.remove_if([](const Client& client) { return client.has_ended(); });
      if (has_client) accept_one(listener);
    } catch (const std::exception&) {
      std::this_thread::sleep_for(50ms);  // out of threads, descriptors or memory, until some client leaves
    }
  }
}

void Server::accept_one(const Listener& listener) {
  std::list<Client> arrived;
  Client& client = arrived.emplace_back(listener, *this);
  if (!client.is_connected() && errno != EAGAIN && errno != ECONNABORTED)
    throw std::system_error(errno, std::generic_category());
  if (!client.is_connected()) return;
  const bool is_admitted = has_room();
  if (!is_admitted && std::ssize(clients_) >= shared_.limits.connections + kMaxRefusals) return;
  client.start(is_admitted);
  clients_.splice(clients_.end(), arrived);
}

// At the limit, it closes the connection that has longest been idle or slow with its request, so that those cannot lock
// others out.
bool Server::has_room() {
  if (std::ranges::count_if(clients_, &Client::is_admitted) < shared_.limits.connections) return true;
  return std::ranges::min_element(clients_, {}, &Client::waiting_since)->try_to_evict();
}

Index max_possible_connections() {
  constexpr Index kOtherFiles = 64;
  constexpr Index kPerConnection = 2;  // its socket and its wakeup
  return std::max<Index>((raise_descriptor_limit() - kOtherFiles) / kPerConnection - kMaxRefusals, 1);
}

}  // namespace tarn::http

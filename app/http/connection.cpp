#include "app/http/connection.h"

#include <curl/curl.h>
#include <sys/socket.h>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "core/strings.h"
#include "core/units.h"

namespace tarn::http {
namespace {

namespace beast = boost::beast;
namespace wire = beast::http;
using namespace std::chrono_literals;

// Beyond kSmallBodyBytes, all bodies together have room for a few of the largest. One that stalls gives its room back.
constexpr Index kMaxFullBodiesAtOnce = 4;
constexpr auto kMaxPauseInLargeBody = 10s;

constexpr Index kReadBytes = kMiB / 64;
constexpr auto kLastWriteTime = 1s;  // for a client to take the end of its response, when the server is stopping
constexpr auto kLingerTime = 5s;
constexpr auto kQuickRequestTime = 2s;

std::string to_string(beast::string_view text) { return {text.data(), text.size()}; }

std::string decode_path(beast::string_view target) {
  const std::string path = to_string(target.substr(0, target.find('?')));
  int size = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(curl_easy_unescape(nullptr, path.c_str(), 0, &size), curl_free);
  if (!decoded) throw std::bad_alloc();
  return {decoded.get(), static_cast<size_t>(size)};
}

Error shutting_down() { return Error("the server is shutting down", "try again later", ErrorCode::kUnavailable); }

}  // namespace

class Connection::Impl {
 public:
  Impl(int number, SharedState& state) : socket(number), shared(state) {}
  ~Impl() { charge_body(0); }

  // Appends what the client has sent to `input`. Returns false if nothing came in time.
  bool receive() {
    for (;;) {
      const auto room = input.prepare(kReadBytes);
      const ssize_t size = recv(socket, room.data(), room.size(), MSG_DONTWAIT);
      if (size > 0) {
        input.commit(size);
        return true;
      }
      if (size == 0 || errno != EAGAIN) throw ClientGone();
      if (!wait_for_socket(socket, SocketState::kReadable, read_deadline, {&shared.stopping})) return false;
    }
  }

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t size = ::send(socket, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (size >= 0) {
        bytes.remove_prefix(size);
      } else if (errno != EAGAIN || !await_room()) {
        throw ClientGone();
      }
    }
  }

  // Gives the parser what it can use of the input, or else reads more.
  void parse_some() {
    beast::error_code failure = wire::error::need_more;
    const bool is_in_head = !parser->is_header_done();
    const size_t used = input.size() > 0 ? parser->put(input.data(), failure) : 0;
    input.consume(used);
    if (failure && failure != wire::error::need_more) throw error_for(failure);
    // Beast's own limit misses headers that come in pieces, and a chunk's extensions and trailers.
    head_bytes = is_in_head ? head_bytes + used : 0;
    if (static_cast<Index>(head_bytes + (failure ? input.size() : 0)) > shared.limits.header_bytes)
      throw error_for(wire::error::header_limit);
    if (!failure || receive()) return;
    if (shared.stopping.is_set()) throw shutting_down();
    throw Error("the request did not arrive in time", "send it without pauses", ErrorCode::kRequestTimeout);
  }

  // Some clients send one after a body.
  void skip_empty_lines() {
    while (input.size() > 0 && contains(std::string_view("\r\n"), *static_cast<const char*>(input.data().data())))
      input.consume(1);
  }

  void start_waiting() {
    waiting_since = Clock::now();
    read_deadline = Clock::now() + timeout;
  }

  // Returns whether the bodies of all connections still fit.
  bool charge_body(Index bytes) {
    const Index large = std::max<Index>(bytes - kSmallBodyBytes, 0);
    const Index total = shared.large_body_bytes += large - std::exchange(charged_bytes_, large);
    return large == 0 || total <= kMaxFullBodiesAtOnce * shared.limits.body_bytes;
  }

  // Without a size, the body is chunked, or for HTTP/1.0 ends with the connection.
  std::string head_of(const Response& response, std::optional<size_t> size) {
    const auto& request = parser->get();
    is_chunked = !size && request.version() >= 11;
    const bool may_go_on = !is_last_request && !shared.stopping.is_set();
    keeps_alive = may_go_on && parser->is_done() && request.keep_alive() && (size || is_chunked);
    wire::response<wire::empty_body> head(static_cast<wire::status>(response.status), request.version());
    for (const auto& [name, value] : response.headers) head.set(name, value);
    if (size && head.result() != wire::status::no_content) head.content_length(*size);
    if (is_chunked) head.chunked(true);
    head.keep_alive(keeps_alive);
    has_responded = true;
    return (std::ostringstream() << head.base()).str();
  }

  int socket;
  SharedState& shared;
  Clock::duration timeout = shared.limits.timeout;
  std::shared_ptr<const Wakeup> wakeup = std::make_shared<Wakeup>();
  std::atomic<Clock::time_point> waiting_since = Clock::now();
  Clock::time_point read_deadline;
  beast::flat_buffer input;
  std::optional<wire::request_parser<wire::string_body>> parser;
  size_t head_bytes = 0;
  bool keeps_alive = true;
  bool is_last_request = false;
  bool has_responded = false;
  bool is_chunked = false;

 private:
  bool await_room() {
    if (!last_write_deadline_) {
      const bool has_room = wait_for_socket(socket, SocketState::kWritable, Clock::now() + timeout, {&shared.stopping});
      if (!shared.stopping.is_set()) return has_room;
      last_write_deadline_ = Clock::now() + kLastWriteTime;
    }
    return Clock::now() < *last_write_deadline_ &&
           wait_for_socket(socket, SocketState::kWritable, *last_write_deadline_, {});
  }

  Error error_for(beast::error_code failure) const {
    if (failure == wire::error::header_limit) {
      return Error(fmt::format("the headers are larger than {}", format_bytes(shared.limits.header_bytes)),
                   "send fewer", ErrorCode::kHeadersTooLarge);
    }
    if (failure == wire::error::body_limit) {
      return Error(fmt::format("the body is larger than {}", format_bytes(shared.limits.body_bytes)),
                   "send less, or raise the server's --max-body", ErrorCode::kBodyTooLarge);
    }
    return Error(fmt::format("the request is not valid HTTP ({})", failure.message()), "send HTTP/1.1, without TLS",
                 ErrorCode::kInvalidRequest);
  }

  Index charged_bytes_ = 0;
  std::optional<Clock::time_point> last_write_deadline_;
};

Connection::Connection(int socket, SharedState& shared) : impl_(std::make_unique<Impl>(socket, shared)) {}

Connection::~Connection() = default;

bool Connection::await_request() {
  Impl& self = *impl_;
  self.charge_body(0);
  if (!std::exchange(self.keeps_alive, false)) return false;
  self.has_responded = false;
  self.parser.emplace();
  self.parser->header_limit(self.shared.limits.header_bytes);
  self.parser->body_limit(self.shared.limits.body_bytes);
  self.head_bytes = 0;
  self.start_waiting();
  for (self.skip_empty_lines(); self.input.size() == 0; self.skip_empty_lines()) {
    if (!self.receive()) return false;
  }
  self.start_waiting();
  return true;
}

void Connection::read_head(Request& request) {
  const auto& head = impl_->parser->get();
  const auto copy_head = [&] {
    request.method = to_string(head.method_string());
    request.path = decode_path(head.target());
    for (const auto& field : head) {
      const auto [entry, is_new] = request.headers.try_emplace(ascii_lower(to_string(field.name_string())));
      entry->second += (is_new ? "" : ", ") + to_string(field.value());
    }
  };
  try {
    while (!impl_->parser->is_header_done()) impl_->parse_some();
  } catch (const Error&) {
    copy_head();
    throw;
  }
  copy_head();
  // A proxy might disagree on where such a body ends, and the rest would then pass for another request.
  if (!request.headers.contains("transfer-encoding")) return;
  const bool is_plain = ascii_lower(request.header("transfer-encoding")) == "chunked" && head.version() >= 11;
  if (is_plain && !request.headers.contains("content-length")) return;
  impl_->is_last_request = true;
  throw Error("the request's Transfer-Encoding is not supported", "send a Content-Length, or only chunked",
              ErrorCode::kInvalidRequest);
}

void Connection::read_body(Request& request) {
  auto& parser = *impl_->parser;
  if (!parser.is_done() && ascii_lower(request.header("expect")) == "100-continue")
    impl_->write("HTTP/1.1 100 Continue\r\n\r\n");
  const Clock::time_point deadline = impl_->read_deadline;
  while (!parser.is_done()) {
    if (std::ssize(parser.get().body()) > kSmallBodyBytes)
      impl_->read_deadline = std::min(deadline, Clock::now() + kMaxPauseInLargeBody);
    impl_->parse_some();
    if (!impl_->charge_body(std::ssize(parser.get().body())))
      throw Error("the server has too many large requests at once", "try again soon", ErrorCode::kQueueFull);
  }
  request.body = std::move(parser.get().body());
  impl_->waiting_since = Clock::time_point::max();
}

void Connection::free_body(Request& request) {
  std::string().swap(request.body);
  impl_->charge_body(0);
}

void Connection::send(const Response& response) {
  impl_->write(impl_->head_of(response, response.body.size()));
  if (impl_->parser->get().method() != wire::verb::head) impl_->write(response.body);
}

void Connection::begin_stream(const Response& response) {
  impl_->write(impl_->head_of(response, {}));
  send_piece(response.body);
}

void Connection::send_piece(std::string_view text) {
  if (text.empty()) return;  // an empty chunk would end the body
  impl_->write(impl_->is_chunked ? fmt::format("{:x}\r\n{}\r\n", text.size(), text) : std::string(text));
}

void Connection::end_stream() {
  if (impl_->is_chunked) impl_->write("0\r\n\r\n");
}

bool Connection::has_responded() const { return impl_->has_responded; }

void Connection::allow_one_quick_request() {
  impl_->is_last_request = true;
  impl_->timeout = std::min<Clock::duration>(impl_->timeout, kQuickRequestTime);
}

void Connection::wait(Clock::time_point deadline) {
  const Wakeup& stopping = impl_->shared.stopping;
  if (wait_for_socket(impl_->socket, SocketState::kClosedByPeer, deadline, {impl_->wakeup.get(), &stopping}))
    throw ClientGone();
  if (stopping.is_set() && !impl_->wakeup->is_set()) throw shutting_down();
  impl_->wakeup->clear();
}

std::function<void()> Connection::waker() const {
  return [wakeup = impl_->wakeup] { wakeup->set(); };
}

void Connection::close() {
  Impl& self = *impl_;
  shutdown(self.socket, SHUT_WR);
  if (!self.has_responded || (self.parser->is_done() && self.input.size() == 0)) return;
  self.read_deadline = Clock::now() + std::min<Clock::duration>(kLingerTime, self.timeout);
  while (Clock::now() < self.read_deadline && self.receive()) self.input.clear();
}

Clock::time_point Connection::waiting_since() const { return impl_->waiting_since; }

bool Connection::interrupt_if_waiting_since(Clock::time_point since) const {
  if (!impl_->waiting_since.compare_exchange_strong(since, Clock::time_point::max())) return false;
  shutdown(impl_->socket, SHUT_RDWR);
  return true;
}

}  // namespace tarn::http

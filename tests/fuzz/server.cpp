#include <sys/socket.h>

#include <thread>

#include "app/cli/common_flags.h"
#include "app/commands/serve/router.h"
#include "ops/cpu/cpu_backend.h"
#include "ops/cpu/isa.h"
#include "tests/fuzz/targets.h"

namespace tarn::fuzz {
namespace {

// All of `tarn serve` but its listener.
struct RunningServer {
  static LoadOptions load_options() {
    return {.runner = {cpu::make_backend_factory(cpu::best_kernels(), 1), {}},
            .engine = {.context = 1024, .max_num_seqs = 4, .prefix_cache = true, .favors_latency = true}};
  }

  Model model = cli::open_model({sound_model()});
  Service service{model, load_options()};
  serve::Metrics metrics;
  serve::Router router{
      model, service, metrics, {.model_name = "model", .defaults = {.settings = {.max_tokens = 3, .seed = 1}}}};
  // With no time to wait, a connection ends once it has read all the input.
  http::SharedState shared{.limits = {.timeout = {}}};
  std::jthread engine{[this](const std::stop_token& stop) {
    while (!stop.stop_requested()) service.step(std::chrono::milliseconds(10));
  }};
};

}  // namespace

// What a client sends. If a body is set apart from its head, it is given the right length, so that its mutations reach
// the APIs.
void http_routes(std::string_view input) {
  static RunningServer server;
  const std::vector<std::string_view> parts = parts_of(input, 2);
  const std::string sent = parts[1].empty()
                               ? std::string(parts[0])
                               : fmt::format("{}\r\nContent-Length: {}\r\n\r\n{}", parts[0], parts[1].size(), parts[1]);
  std::array<int, 2> ends = {};
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "there is a socket pair");
  const Descriptor client(ends[0]);
  const Descriptor socket(ends[1]);
  require(client.write_all(sent), "the input fits the socket's buffer");
  http::Connection connection(socket.get(), server.shared);
  http::serve_connection(connection, server.router);

  std::string status_line(std::string_view("HTTP/1.1 200").size(), ' ');
  recv(client.get(), status_line.data(), status_line.size(), MSG_DONTWAIT);
  require(sent.empty() || status_line.starts_with("HTTP/1."), "a request gets a response");
  require(status_line[9] != '5', "no request is the server's fault");
}

}  // namespace tarn::fuzz

#include "app/http/listener.h"

#include <boost/asio/ip/tcp.hpp>

#include "core/error.h"

namespace tarn::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

// IPv4 comes first, since clients that are told "localhost" all try it.
tcp::endpoint resolve(asio::io_context& context, const std::string& host, int port) {
  const auto found = tcp::resolver(context).resolve(host, std::to_string(port), tcp::resolver::numeric_service);
  for (const auto& entry : found) {
    if (entry.endpoint().address().is_v4()) return entry.endpoint();
  }
  return found.begin()->endpoint();
}

}  // namespace

Listener::Listener(const std::string& host, int port) try {
  asio::io_context context;
  tcp::acceptor acceptor(context, resolve(context, host, port));
  acceptor.set_option(tcp::no_delay(true));  // which its connections inherit: a token must not wait for the next
  acceptor.non_blocking(true);
  const tcp::endpoint bound = acceptor.local_endpoint();
  url_ = (std::ostringstream() << "http://" << bound).str();
  is_loopback_ = bound.address().is_loopback();
  socket_ = std::make_unique<Descriptor>(acceptor.release());
} catch (const boost::system::system_error& error) {
  const bool is_about_port = error.code() == asio::error::address_in_use || error.code() == asio::error::access_denied;
  throw Error(fmt::format("cannot listen on port {} of '{}': {}", port, host, error.code().message()),
              is_about_port ? "give another --port, or 0 for a free one" : "give --host an address of this machine");
}

Descriptor Listener::accept() const { return Descriptor(::accept(descriptor(), nullptr, nullptr)); }

bool is_loopback_name(const std::string& host) {
  boost::system::error_code failure;
  const asio::ip::address address = asio::ip::make_address(host, failure);
  return failure ? host == "localhost" || host.ends_with(".localhost") : address.is_loopback();
}

}  // namespace tarn::http

#pragma once

#include <memory>
#include <string>

#include "core/os/descriptor.h"

namespace tarn::http {

// A listening TCP socket. Clients that connect before they are accepted wait.
class Listener {
 public:
  // Port 0 is any free one.
  Listener(const std::string& host, int port);

  int descriptor() const { return socket_->get(); }
  const std::string& url() const { return url_; }
  bool is_loopback() const { return is_loopback_; }

  // Does not wait. It is not open if there was no client, and errno then says why.
  Descriptor accept() const;

 private:
  std::unique_ptr<Descriptor> socket_;
  std::string url_;
  bool is_loopback_;
};

// Whether this is localhost, a name under it, or a loopback address. One of IPv6 has no brackets.
bool is_loopback_name(const std::string& host);

}  // namespace tarn::http

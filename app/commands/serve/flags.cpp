#include "app/commands/serve/flags.h"

#include "app/http/server.h"
#include "core/log.h"
#include "core/units.h"

namespace tarn::serve {
namespace {

cli::Parser<std::string> some_text() {
  return [](const std::string& text) {
    if (trim(text).empty()) throw UsageError("it is empty", "give it a value, or leave it out");
    return std::string(trim(text));
  };
}

// As a browser sends it.
std::string parse_origin(const std::string& text) {
  std::string origin = ascii_lower(text.substr(0, text.size() - text.ends_with('/')));
  const size_t scheme_end = origin.find("://");
  const bool is_origin =
      scheme_end != std::string::npos && origin.find_first_of("/*", scheme_end + 3) == std::string::npos;
  if (is_origin || origin == "*" || origin == "null") return origin;
  throw UsageError(fmt::format("'{}' is not an origin", text), "write it like https://chat.example.com, or give '*'");
}

std::string parse_host_name(const std::string& text) {
  if (!text.empty() && !contains(text, '/') && std::ranges::count(text, ':') != 1) return ascii_lower(text);
  throw UsageError(fmt::format("'{}' is not a host's name", text), "write it like llm.example.com, without a port");
}

}  // namespace

void ServerFlags::define(const cli::Flags& flags) {
  const cli::Flags group = flags.under("Server");
  group.option("--host", "ADDRESS", host, some_text(),
               fmt::format("Where to listen; 0.0.0.0 is everywhere ({})", host));
  group.option("--port", "N", port, cli::number(0, 65535), fmt::format("0 takes a free one ({})", port));
  group.option("-a,--alias", "NAME", alias, some_text(), "The model's name for clients (that of its file)");
  define_access(group);
  group.option("--cache-dir", "DIR", cache_dir, some_text(), "Keep the prefix cache here too, for after a restart");
  group.option("--cache-dir-limit", "SIZE", cache_dir_limit, cli::Parser<Index>(parse_bytes),
               fmt::format("The most that it keeps there ({})", format_bytes(cache_dir_limit)));
  group.flag("--log-requests", logs_requests, "Log the body of each request, and so its prompt");
  define_limits(group);
  // llama-server needs these for what tarn always does.
  flags.under("").flag(
      "--jinja,--metrics", [] {}, "");
}

void ServerFlags::define_access(const cli::Flags& flags) {
  flags.option("--api-key", "KEY", access.key, some_text(), "The key that clients must send (TARN_API_KEY, or none)");
  flags.action(
      "--allow-origin", "ORIGIN", [this](const std::string& text) { access.origins.push_back(parse_origin(text)); },
      "Web pages that may call it, beside those on localhost; may be repeated");
  flags.action(
      "--allow-host", "NAME", [this](const std::string& text) { access.hosts.push_back(parse_host_name(text)); },
      "A name that it answers to on loopback, beside localhost; may be repeated");
}

void ServerFlags::define_limits(const cli::Flags& flags) {
  flags.option("--max-queue", "N", max_queue, cli::number<Index>(0, 1 << 20),
               fmt::format("Sequences that may wait, beside the -np that run ({})", max_queue));
  flags.option("--max-connections", "N", limits.connections, cli::number<Index>(1, 1 << 16),
               fmt::format("Connections at once ({})", limits.connections));
  flags.option("--max-body", "SIZE", limits.body_bytes, cli::Parser<Index>(parse_bytes),
               fmt::format("The largest request ({})", format_bytes(limits.body_bytes)));
  flags.action(
      "--timeout", "SECONDS",
      [this](const std::string& text) { limits.timeout = std::chrono::seconds(cli::number(1, 1'000'000)(text)); },
      fmt::format("How long a client may stay idle, send a request, or not read ({})", limits.timeout.count()),
      cli::Repeat::kLastWins);
}

void ServerFlags::settle() {
  const std::string key(trim(environment("TARN_API_KEY")));
  if (!access.key && !key.empty()) access.key = key;
  access.hosts.push_back(ascii_lower(host));
  if (const Index possible = http::max_possible_connections(); possible < limits.connections) {
    log::warn("the limit on open files allows only {}; raise it with ulimit -n", count_of(possible, "connection"));
    limits.connections = possible;
  }
}

}  // namespace tarn::serve

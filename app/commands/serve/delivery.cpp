#include "app/commands/serve/delivery.h"

#include "app/http/handler.h"

namespace tarn::serve {
namespace {

// Well within the read timeouts of clients and proxies.
constexpr std::chrono::seconds kKeepAlivePeriod(5);

constexpr size_t kMaxPieceBytes = kMiB / 16;

// Tokens and their alternatives. As JSON, each can take several hundred bytes of memory.
constexpr Index kMaxGatheredTokens = 1 << 19;

Index tokens_in(const Event& event) {
  if (const auto* sampled = std::get_if<event::Sampled>(&event)) return 1 + std::ssize(sampled->top);
  if (const auto* scored = std::get_if<event::Scored>(&event)) return 1 + std::ssize(scored->top);
  return 0;
}

}  // namespace

std::vector<Completion> gather(Generation& generation, http::Connection& connection) {
  std::vector<Completion> completions(generation.size());
  Index tokens = 0;
  while (!generation.has_finished()) {
    connection.wait(http::Clock::time_point::max());
    generation.read_events([&](Index request, Event&& event) {
      tokens += tokens_in(event);
      completions[request].add(std::move(event));
    });
    if (tokens <= kMaxGatheredTokens) continue;
    throw Error(fmt::format("the response would hold more than {} tokens and log-probabilities", kMaxGatheredTokens),
                "ask for fewer, or for a stream", ErrorCode::kInvalidRequest);
  }
  return completions;
}

void stream(Generation& generation, api::Exchange& exchange, http::Connection& connection) {
  std::string unsent;
  http::Clock::time_point sent_at;
  const auto flush = [&] {
    connection.send_piece(std::exchange(unsent, {}));
    sent_at = http::Clock::now();
  };
  try {
    unsent = exchange.open();
    flush();
    while (!generation.has_finished()) {
      connection.wait(sent_at + kKeepAlivePeriod);
      generation.read_events([&](Index request, const Event& event) {
        unsent += exchange.add(request, event);
        if (unsent.size() >= kMaxPieceBytes) flush();
      });
      if (unsent.empty() && http::Clock::now() >= sent_at + kKeepAlivePeriod) unsent = exchange.keep_alive();
      if (!unsent.empty()) flush();
    }
    unsent = exchange.close();
  } catch (const http::ClientGone&) {
    throw;
  } catch (const std::exception& exception) {
    unsent += exchange.fail(http::to_error(exception));
  }
  flush();
  connection.end_stream();
}

}  // namespace tarn::serve

#include "models/hub/retry.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "core/log.h"
#include "core/os/interruption.h"

namespace tarn {
namespace {

constexpr double kFirstWaitSeconds = 0.25;
constexpr double kMaxWaitSeconds = 30;  // unless the server asks for more

}  // namespace

void Backoff::run(FunctionRef<void()> attempt) {
  while (true) {
    try {
      attempt();
      return;
    } catch (const TransientError& error) {
      wait_after(error);
    }
  }
}

void Backoff::wait_after(const TransientError& error) {
  if (failures_ == 0) since_first_failure_ = {};
  const double left = limit_seconds_ - since_first_failure_.seconds();
  if (left <= error.retry_after()) {
    const std::string tries = failures_ == 0 ? "" : fmt::format(" (tried {} times)", failures_ + 1);
    throw Error(error.cause() + tries, error.remedy(), error.code());
  }
  const double backoff = std::min({std::ldexp(kFirstWaitSeconds, failures_++), kMaxWaitSeconds, left});
  const double wait = std::max(backoff, error.retry_after());
  log::info("{}; trying again in {:g} s", error.cause(), std::round(wait * 100) / 100);
  for (const Stopwatch waited; waited.seconds() < wait; check_interrupt())
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(wait - waited.seconds(), 0.1)));
}

}  // namespace tarn

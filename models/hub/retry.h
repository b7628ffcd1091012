#pragma once

#include "core/error.h"
#include "core/function_ref.h"
#include "core/units.h"

namespace tarn {

// A failure of a request that may succeed if it is sent again.
class TransientError : public Error {
 public:
  // `retry_after` is the least wait that the server asks for, in seconds.
  explicit TransientError(const Error& error, double retry_after = 0) : Error(error), retry_after_(retry_after) {}

  double retry_after() const { return retry_after_; }

 private:
  double retry_after_;
};

// Retries with exponential back-off, for a limited time from the first failure.
class Backoff {
 public:
  explicit Backoff(double limit_seconds) : limit_seconds_(limit_seconds) {}

  // Calls `attempt` until it throws no TransientError. Once the time is up, that becomes a plain Error.
  void run(FunctionRef<void()> attempt);

  // For an attempt that has made progress: the next failure counts as the first.
  void reset() { failures_ = 0; }

 private:
  void wait_after(const TransientError& error);

  double limit_seconds_;
  int failures_ = 0;
  Stopwatch since_first_failure_;
};

}  // namespace tarn

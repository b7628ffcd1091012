#pragma once

#include "core/error.h"

namespace tarn::batch {

// Costs one request, and not the job.
class Failure : public Error {
 public:
  template <class... Args>
  Failure(const char* code, fmt::format_string<Args...> message, Args&&... args)
      : Error(message, std::forward<Args>(args)...), code_(code) {}

  const char* code() const { return code_; }

 private:
  const char* code_;
};

}  // namespace tarn::batch

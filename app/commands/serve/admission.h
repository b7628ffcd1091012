#pragma once

#include <atomic>
#include <utility>

#include "core/basics.h"
#include "core/error.h"

namespace tarn::serve {

// Admission control: bounds the sequences that are running or waiting. Any thread may use it.
class Admission {
 public:
  explicit Admission(Index capacity) : capacity_(capacity) {}

  // One call's places in the queue.
  class Ticket {
   public:
    // Takes one place, before the body is parsed, so that a refusal costs little.
    explicit Ticket(Admission& admission) : admission_(admission) { grow_to(1); }
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() { shrink_to(0); }

    // A call with more sequences than the whole queue has places is let in when it is alone, or it never would be.
    void grow_to(Index places) {
      const Index more = places - places_;
      const Index others = admission_.taken_.fetch_add(more) - places_;
      if (others == 0 || others + places <= admission_.capacity_) {
        places_ = places;
        return;
      }
      admission_.taken_ -= more;
      throw Error("the server's queue is full", "try again soon, or raise its --max-queue", ErrorCode::kQueueFull);
    }

    void shrink_to(Index places) { admission_.taken_ -= std::exchange(places_, places) - places; }

   private:
    Admission& admission_;
    Index places_ = 0;
  };

 private:
  Index capacity_;
  std::atomic<Index> taken_ = 0;
};

}  // namespace tarn::serve

#include "models/runtime/cache/part_store.h"

namespace tarn {

std::byte* PartStore::hold(Slot& slot) {
  if (!slot) {
    if (free_.empty() && (parts() < max_parts_ || kept_.empty()))
      free_.push_back({Buffer<std::byte>(memory_, 1, part_bytes_)});
    if (free_.empty()) {
      kept_.front().owner->reset();
    } else {
      kept_.splice(kept_.begin(), free_, free_.begin());
    }
    slot = kept_.begin();
    kept_.front().owner = &slot;
  }
  if ((*slot)->holders++ == 0) held_.splice(held_.end(), kept_, *slot);
  return (*slot)->bytes.data();
}

void PartStore::let_go(Slot& slot, bool is_worth_keeping) {
  if (--(*slot)->holders > 0) return;
  Parts& home = is_worth_keeping ? kept_ : free_;
  home.splice(home.end(), held_, *slot);
  if (!is_worth_keeping) slot.reset();
}

void PartStore::drop(Slot& slot) {
  if (slot) free_.splice(free_.end(), kept_, *std::exchange(slot, std::nullopt));
}

void PartStore::move(Slot& from, Slot& empty) {
  (*from)->owner = &empty;
  empty = *from;
  from.reset();
}

const std::byte* PartStore::peek(const Slot& slot) {
  if ((*slot)->holders == 0) kept_.splice(kept_.end(), kept_, *slot);
  return (*slot)->bytes.data();
}

void PartStore::clear() {
  kept_.clear();
  free_.clear();
}

}  // namespace tarn

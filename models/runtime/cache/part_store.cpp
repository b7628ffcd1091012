#include "models/runtime/cache/part_store.h"

namespace tarn {

std::byte* PartStore::acquire(Slot& slot) {
  if (!slot) {
    if (free_.empty() && (parts() < max_parts_ || cached_.empty())) grow();
    if (free_.empty()) {
      cached_.front().owner->reset();
    } else {
      cached_.splice(cached_.begin(), free_, free_.begin());
    }
    slot = cached_.begin();
    cached_.front().owner = &slot;
  }
  if ((*slot)->ref_count++ == 0) in_use_.splice(in_use_.end(), cached_, *slot);
  return (*slot)->bytes.data();
}

// If memory has run out, the store makes do with the parts that it has.
void PartStore::grow() {
  try {
    free_.push_back({Buffer<std::byte>(memory_, 1, part_bytes_)});
  } catch (const std::bad_alloc&) {
    if (cached_.empty()) throw;
    max_parts_ = parts();
  }
}

void PartStore::insert(Slot& slot, const std::byte* bytes, Device& device) {
  device.write({bytes, static_cast<size_t>(part_bytes_)}, acquire(slot));
  release(slot, true);
}

void PartStore::release(Slot& slot, bool keep_cached) {
  if (--(*slot)->ref_count > 0) return;
  Parts& home = keep_cached ? cached_ : free_;
  home.splice(home.end(), in_use_, *slot);
  if (!keep_cached) slot.reset();
}

void PartStore::drop(Slot& slot) {
  if (slot) free_.splice(free_.end(), cached_, *std::exchange(slot, std::nullopt));
}

void PartStore::move(Slot& from, Slot& empty) {
  (*from)->owner = &empty;
  empty = *from;
  from.reset();
}

const std::byte* PartStore::peek(const Slot& slot) {
  if ((*slot)->ref_count == 0) cached_.splice(cached_.end(), cached_, *slot);
  return (*slot)->bytes.data();
}

void PartStore::clear() {
  cached_.clear();
  free_.clear();
}

}  // namespace tarn

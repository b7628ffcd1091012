#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace tarn::batch {

// A hash set with linear probing, at 11 to 21 bytes an entry: a job keeps one for every line of its input.
class IdSet {
 public:
  // Returns whether it is new.
  bool insert(std::uint64_t hash) {
    if (4 * size_ >= 3 * slots_.size()) grow();
    if (hash == kVacant) ++hash;
    std::size_t at = hash % slots_.size();
    while (slots_[at] != kVacant && slots_[at] != hash) at = (at + 1) % slots_.size();
    const bool is_new = std::exchange(slots_[at], hash) == kVacant;
    size_ += is_new ? 1 : 0;
    return is_new;
  }

 private:
  static constexpr std::uint64_t kVacant = 0;

  void grow() {
    size_ = 0;
    for (const std::uint64_t hash : std::exchange(slots_, std::vector(2 * slots_.size(), kVacant))) {
      if (hash != kVacant) insert(hash);
    }
  }

  std::vector<std::uint64_t> slots_ = std::vector(64, kVacant);
  std::size_t size_ = 0;
};

}  // namespace tarn::batch

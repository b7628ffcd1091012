#include "core/ordered_json.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <string>
#include <type_traits>

namespace tarn {
namespace {

struct CountedKey {
  static inline size_t comparisons = 0;
  int number;

  bool operator==(const CountedKey& other) const { return (*this <=> other) == 0; }
  std::strong_ordering operator<=>(const CountedKey& other) const {
    ++comparisons;
    return number <=> other.number;
  }
};

}  // namespace

TEST_CASE("a key of a wide object is found in a logarithmic number of comparisons") {
  static_assert(std::is_same_v<OrderedJson::object_t::value_type, std::pair<std::string, OrderedJson>>);
  constexpr int kKeys = 10'000;
  OrderedMap<CountedKey, int> map;
  CountedKey::comparisons = 0;
  for (int i = 0; i < kKeys; ++i) map[{i}] = i;
  const OrderedMap<CountedKey, int> copy = map;
  int found = 0;
  for (int i = 0; i < kKeys; ++i) found += copy.find(CountedKey{i})->second == i ? 1 : 0;
  CHECK(found == kKeys);
  CHECK(CountedKey::comparisons < 100 * kKeys);  // one by one, it would be 10,000 for each
}

TEST_CASE("OrderedMap behaves as nlohmann's own does, while it grows and shrinks") {
  std::mt19937 random(1);
  OrderedMap<std::string, int> ours;
  nlohmann::ordered_map<std::string, int> theirs;
  const auto are_same = [](const auto& a, const auto& b) { return a.first == b.first && a.second == b.second; };
  for (int step = 0; step < 6000; ++step) {
    const std::string key = std::to_string(random() % 80);
    const bool is_growing = step / 500 % 2 == 0;
    if (step % 97 == 0 && ours.size() >= 9) {
      ours.erase(ours.begin() + 4, ours.begin() + 9);
      theirs.erase(theirs.begin() + 4, theirs.begin() + 9);
    } else if (is_growing && random() % 4 != 0) {
      ours[key] = theirs[key] = step;
    } else {
      REQUIRE(ours.erase(key) == theirs.erase(key));
    }
    const std::string sought = std::to_string(random() % 80);
    REQUIRE(ours.find(sought) - ours.begin() == theirs.find(sought) - theirs.begin());
    REQUIRE(std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end(), are_same));
  }
}

}  // namespace tarn

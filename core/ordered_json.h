#pragma once

#include <compare>
#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <utility>
#include <vector>

namespace tarn {

// A map that keeps its keys in the order of their insertion, with as much of std::map's interface as nlohmann's JSON
// needs of an object. That library's own ordered map searches its keys one by one, so building one takes quadratic
// time. The index here is a tree, since a client could choose keys whose hashes collide. Erasing takes linear time.
template <class Key, class Value, class... Ignored>
class OrderedMap {
 public:
  using key_type = Key;
  using mapped_type = Value;
  using key_compare = std::less<>;
  using value_type = std::pair<Key, Value>;  // with a const key, growing the vector would copy every value
  using size_type = size_t;
  using iterator = typename std::vector<value_type>::iterator;
  using const_iterator = typename std::vector<value_type>::const_iterator;

  OrderedMap() = default;
  template <class Iterator>
  OrderedMap(Iterator first, Iterator last) {
    insert(first, last);
  }

  iterator begin() { return members_.begin(); }
  iterator end() { return members_.end(); }
  const_iterator begin() const { return members_.begin(); }
  const_iterator end() const { return members_.end(); }
  const_iterator cbegin() const { return begin(); }
  const_iterator cend() const { return end(); }
  bool empty() const { return members_.empty(); }
  size_t size() const { return members_.size(); }
  size_t max_size() const { return members_.max_size(); }

  iterator find(const auto& key) { return begin() + position_of(key); }
  const_iterator find(const auto& key) const { return begin() + position_of(key); }
  size_t count(const auto& key) const { return position_of(key) < size() ? 1 : 0; }
  Value& operator[](const Key& key) { return emplace(key, Value()).first->second; }

  template <class K, class V>
  std::pair<iterator, bool> emplace(K&& key, V&& value) {
    if (const iterator found = find(key); found != end()) return {found, false};
    members_.emplace_back(std::forward<K>(key), std::forward<V>(value));
    if (size() > kMaxUnindexed || !index_.empty()) {
      for (size_t at = index_.size(); at < size(); ++at) index_.emplace(members_[at].first, at);
    }
    return {end() - 1, true};
  }
  std::pair<iterator, bool> insert(const value_type& member) { return emplace(member.first, member.second); }
  template <class Iterator>
  void insert(Iterator first, Iterator last) {
    for (; first != last; ++first) emplace(first->first, first->second);
  }

  iterator erase(iterator first, iterator last) {
    const size_t start = first - begin();
    for (iterator member = first; member != last; ++member) index_.erase(member->first);
    for (auto& [key, at] : index_) at -= at > start ? last - first : 0;
    return members_.erase(first, last);
  }
  iterator erase(iterator member) { return erase(member, member + 1); }
  size_t erase(const auto& key) {
    const iterator found = find(key);
    if (found == end()) return 0;
    erase(found);
    return 1;
  }
  void clear() {
    members_.clear();
    index_.clear();
  }

  // The order counts.
  bool operator==(const OrderedMap& other) const { return members_ == other.members_; }
  std::partial_ordering operator<=>(const OrderedMap& other) const { return members_ <=> other.members_; }

 private:
  static constexpr size_t kMaxUnindexed = 32;  // so few are quicker to search than to index

  // size() if it is missing.
  size_t position_of(const auto& key) const {
    if (!index_.empty()) {
      const auto found = index_.find(key);
      return found == index_.end() ? size() : found->second;
    }
    size_t at = 0;
    while (at < size() && members_[at].first != key) ++at;
    return at;
  }

  std::vector<value_type> members_;
  std::map<Key, size_t, std::less<>> index_;  // of all members, or of none
};

// JSON that users write or read. It keeps the order of its keys. Its definition is in <nlohmann/json.hpp>.
using OrderedJson = nlohmann::basic_json<OrderedMap>;

}  // namespace tarn

#include "models/grammar/json_set.h"

#include <fmt/format.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/strings.h"

namespace tarn::grammar {
namespace {

// With the properties in order, and only the last of each name.
std::string respelled(const std::string& json) {
  const nlohmann::json value = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? json : value.dump();
}

bool is_whole_escape(std::string_view escape) {
  if (escape.size() != 6) return escape.size() == 12 || (escape.size() == 2 && escape[1] != 'u');
  return !contains(std::string_view("dD"), escape[2]) || escape[3] < '8';  // or else the second surrogate follows
}

}  // namespace

JsonSet::Step JsonSet::take(char byte) {
  if (is_in_string_) {
    take_in_string(byte);
  } else if (contains(std::string_view(pending_.empty() ? "0123456789-" : "0123456789-+.eE"), byte)) {
    pending_ += byte;
  } else {
    end_number();
    if (depth_ == 0 && (byte == ',' || byte == ']')) return end_item(byte);
    if (byte == '[' || byte == '{') ++depth_;
    if (byte == ']' || byte == '}') --depth_;
    if (byte != ' ' && byte != '\n' && byte != '\t') item_ += byte;
    is_in_string_ = byte == '"';
  }
  return Step::kWithinItem;
}

bool JsonSet::may_repeat() const {
  const bool is_whole_container = depth_ == 0 && (item_.starts_with('{') || item_.starts_with('['));
  return is_whole_container || earlier_item(item_) != nullptr;
}

void JsonSet::share_items() {
  if (own_items_.empty()) return;
  if (shared_items_) own_items_.insert(shared_items_->begin(), shared_items_->end());
  shared_items_ = std::make_shared<std::set<std::string>>(std::exchange(own_items_, {}));
}

void JsonSet::take_in_string(char byte) {
  if (pending_.empty() && byte != '\\') {
    item_ += byte;
    is_in_string_ = byte != '"';
    return;
  }
  pending_ += byte;
  if (!is_whole_escape(pending_)) return;
  const std::string quoted = respelled('"' + std::exchange(pending_, {}) + '"');
  item_.append(quoted, 1, quoted.size() - 2);
}

// Numbers that round to the same double count as equal, as they do for some validators.
void JsonSet::end_number() {
  if (pending_.empty()) return;
  double value = 0;
  std::from_chars(pending_.data(), pending_.data() + pending_.size(), value);
  item_ += value == 0 ? "0" : fmt::format("{}", value);
  pending_.clear();
}

JsonSet::Step JsonSet::end_item(char byte) {
  std::string ordered = contains(item_, '{') ? respelled(item_) : item_;
  if (const std::string* earlier = earlier_item(ordered); earlier != nullptr && *earlier == ordered)
    return Step::kRepeatedItem;
  if (byte == ']') return Step::kEnd;
  own_items_.insert(std::move(ordered));
  own_items_.insert(std::exchange(item_, {}));  // as the next may begin
  return Step::kNewItem;
}

const std::string* JsonSet::earlier_item(const std::string& start) const {
  const std::string* first = nullptr;
  for (const std::set<std::string>* items : {shared_items_.get(), &own_items_}) {
    if (items == nullptr) continue;
    const auto found = items->lower_bound(start);
    if (found != items->end() && found->starts_with(start) && (first == nullptr || *found < *first)) first = &*found;
  }
  return first;
}

}  // namespace tarn::grammar

#include "models/grammar/schema/case.h"

#include <algorithm>
#include <cmath>

namespace tarn::grammar::schema {

Types Case::intended_types() const {
  Types subjects = 0;
  for (const Constraint* part : parts) subjects |= part->subject();
  return is_typed || subjects == 0 ? types : types & subjects;
}

Count Case::count(Types type) const {
  Count tightest = {type};
  for (const Count* one : each<Count>()) {
    if (one->type == type) tightest = {type, std::max(tightest.least, one->least), std::min(tightest.most, one->most)};
  }
  return tightest;
}

bool Case::has_room_between_bounds() const {
  using Limit = std::pair<long double, int>;  // the second is a step too small for the first
  Limit low = {-HUGE_VALL, 0};
  Limit high = {HUGE_VALL, 0};
  for (const Bound* bound : each<Bound>()) {
    const int step = bound->is_exclusive ? 1 : 0;
    if (bound->is_upper) high = std::min(high, {bound->exact(), -step});
    if (!bound->is_upper) low = std::max(low, {bound->exact(), step});
  }
  return low <= high;
}

bool Case::is_required(std::string_view name) const {
  return std::ranges::any_of(each<Required>(),
                             [&](const Required* required) { return required->names.contains(name); });
}

const Constraint* Case::declaration_of(std::string_view name) const {
  for (const Members* members : each<Members>()) {
    const auto found = members->named.find(name);
    if (found != members->named.end() && !members->order.empty()) return found->second;
  }
  return nullptr;
}

std::vector<std::string> Case::declared_names() const {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  const auto add = [&](const std::vector<std::string>& order) {
    std::ranges::copy_if(order, std::back_inserter(names), [&](const auto& name) { return seen.insert(name).second; });
  };
  for (const Members* members : each<Members>()) add(members->order);
  for (const Required* required : each<Required>()) add(required->order);
  return names;
}

Index Case::prefix_length() const {
  Index longest = 0;
  for (const Items* items : each<Items>()) longest = std::max<Index>(longest, std::ssize(items->first));
  return longest;
}

Constraints Case::on_item(Index position) const {
  Constraints found;
  for (const Items* items : each<Items>()) {
    const Constraint* part = position < std::ssize(items->first) ? items->first[position] : items->rest;
    if (part != nullptr) found.push_back(part);
  }
  return found;
}

size_t Case::bytes() const {
  return sizeof(void*) *
         (parts.size() + excluded.size() + to_break.size() + branches.size() + (values ? values->size() : 0));
}

}  // namespace tarn::grammar::schema

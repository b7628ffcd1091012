#include "models/grammar/schema/negation.h"

#include <array>
#include <utility>

#include "core/strings.h"

namespace tarn::grammar::schema {
namespace {

constexpr size_t kMaxItemsToBreak = 8;

// No text has two of these formats.
constexpr auto kDisjointFormats =
    std::to_array<std::string_view>({"date", "date-time", "time", "email", "ipv4", "ipv6", "uuid"});

const Constraint* beyond_negation(ConstraintPool& pool, std::string_view what) {
  return pool.add(
      Unsupported{fmt::format(R"(the schema's "oneOf", "not" or "if" is not supported where it depends on {})", what),
                  "write anyOf, or tell the alternatives apart by a required property"});
}

}  // namespace

Constraints Negation::conditions_of(const Constraint* constraint) {
  split(constraint, 0);
  conditions_.insert(conditions_.end(), last_conditions_.begin(), last_conditions_.end());
  last_conditions_.clear();
  return std::exchange(conditions_, {});
}

void Negation::split(const Constraint* constraint, int depth) {
  budget_.spend(0);
  if (depth > 2 * kMaxSchemaDepth) throw too_deep();
  const Constraint* plain = constraint->as<Disputed>() ? constraint->as<Disputed>()->part : constraint;
  if (plain->subject() != 0 && (plain->subject() & case_.types) == 0) return;
  if (const auto* reference = constraint->as<Reference>()) {
    split(*reference->target, depth + 1);
  } else if (const auto* all = constraint->as<AllOf>()) {
    for (const Constraint* part : all->parts) split(part, depth + 1);
  } else if (const auto* required = constraint->as<Required>()) {
    for (const std::string& name : required->order) conditions_.push_back(pool_.required(name));
  } else if (const auto* members = constraint->as<Members>()) {
    split_members(*members);
  } else {
    conditions_.push_back(constraint);
  }
}

void Negation::split_members(const Members& members) {
  const std::vector<std::string> declared = case_.declared_names();
  for (const std::string& name : declared) {
    budget_.spend(name.size() + case_.bytes());
    for (const Constraint* part : validator_.applying(members, name).surely) {
      if (part != pool_.anything()) conditions_.push_back(pool_.property(name, part));
    }
  }
  for (const auto& [name, part] : members.named) {
    budget_.spend(name.size() + case_.bytes());
    if (part != pool_.anything() && !case_.declares(name)) last_conditions_.push_back(pool_.property(name, part));
  }
  if (members.rest == nullptr && members.patterns.empty()) return;
  Members unnamed = {.patterns = members.patterns, .rest = members.rest};
  for (const auto& entry : members.named) unnamed.named[entry.first] = pool_.anything();
  last_conditions_.push_back(pool_.add(std::move(unnamed)));
}

bool Negation::is_exclusion(const Constraint* constraint) const {
  if (const auto* listed = constraint->as<Enum>()) return (listed->types() & case_.types & (kString | kNumber)) != 0;
  return (constraint->as<Matches>() || constraint->as<MultipleOf>()) && (constraint->subject() & case_.types) != 0;
}

Constraints Negation::ways_to_break(const Constraint* condition) {
  const auto none_of = [&](Constraints parts) {
    for (const Constraint*& part : parts) part = pool_.negated(part);
    return pool_.all_of(parts);
  };
  if (is_exclusion(condition) || condition->as<OfType>()) return {pool_.negated(condition)};
  if (const auto* any = condition->as<AnyOf>()) return {none_of(any->parts)};
  if (const auto* one = condition->as<OneOf>()) return {none_of(one->parts)};
  if (const auto* negation = condition->as<Not>()) return {negation->part};
  if (const auto* required = condition->as<Required>()) return {pool_.absent(required->order[0])};
  if (const auto* members = condition->as<Members>()) return ways_to_break(*members);
  if (const auto* items = condition->as<Items>()) return ways_to_break(*items);
  if (const auto* format = condition->as<Format>()) return {way_to_break(*format)};
  if (const auto* bound = condition->as<Bound>())
    return {pool_.add(Bound{bound->value, !bound->is_upper, !bound->is_exclusive})};
  if (const auto* count = condition->as<Count>()) {
    Constraints ways;
    if (count->least > 0) ways.push_back(pool_.add(Count{count->type, 0, count->least - 1}));
    if (count->most < kUnbounded) ways.push_back(pool_.add(Count{count->type, count->most + 1}));
    return ways;
  }
  if (const auto* names = condition->as<Names>())
    return {pool_.all_of({pool_.add(Count{kObject, 1}), pool_.add(Names{pool_.negated(names->part)})})};
  if (const auto* wanted = condition->as<Contains>()) {
    Constraints ways;
    if (wanted->least > 0) ways.push_back(pool_.add(Contains{wanted->part, 0, wanted->least - 1}));
    if (wanted->most < kUnbounded) ways.push_back(pool_.add(Contains{wanted->part, wanted->most + 1, kUnbounded}));
    return ways;
  }
  if (const auto* listed = condition->as<Enum>())
    return {(listed->types() & case_.types) == 0 ? pool_.anything()
                                                 : beyond_negation(pool_, "a constant object or array")};
  if (condition->as<Unsupported>()) return {condition};
  if (condition->as<Disputed>()) return {beyond_negation(pool_, "a keyword that its draft does not have")};
  return {beyond_negation(pool_, condition->as<Unique>() ? "uniqueItems" : "unevaluated properties or items")};
}

Constraints Negation::ways_to_break(const Members& members) {
  if (!members.order.empty()) {
    const auto& [name, part] = *members.named.begin();
    return {pool_.all_of({pool_.property(name, pool_.negated(part)), pool_.required(name)})};
  }
  // There is a property, and all of them break it.
  const auto all_wrong = [&](const Constraint* names, const Constraint* part) {
    if (part == pool_.anything()) return pool_.nothing();
    return pool_.all_of(
        {pool_.add(Count{kObject, 1}), pool_.add(Names{names}), pool_.add(Members{.rest = pool_.negated(part)})});
  };
  Constraints ways;
  Json named = Json::array();
  for (const auto& entry : members.named) named.push_back(entry.first);
  Constraints unmatched = {pool_.negated(pool_.add(Enum(named)))};
  for (const auto& [pattern, part] : members.patterns) {
    ways.push_back(all_wrong(pool_.add(Matches{pattern}), part));
    unmatched.push_back(pool_.negated(pool_.add(Matches{pattern})));
  }
  if (members.rest != nullptr) ways.push_back(all_wrong(pool_.all_of(unmatched), members.rest));
  return ways;
}

Constraints Negation::ways_to_break(const Items& items) {
  Constraints ways;
  for (size_t i = 0; i <= std::min(items.first.size(), kMaxItemsToBreak); ++i) {
    const Constraint* part = i < items.first.size() ? items.first[i] : items.rest;
    if (part == nullptr) continue;
    Items wrong = {Constraints(i, pool_.anything())};
    wrong.first.push_back(pool_.negated(part));
    ways.push_back(pool_.all_of({pool_.add(Count{kArray, static_cast<Index>(i) + 1}), pool_.add(std::move(wrong))}));
  }
  return ways;
}

const Constraint* Negation::way_to_break(const Format& format) {
  const auto rules_it_out = [&](const Format* own) {
    return own->name != format.name && contains(kDisjointFormats, own->name);
  };
  const bool is_broken =
      contains(kDisjointFormats, format.name) && std::ranges::any_of(case_.each<Format>(), rules_it_out);
  return is_broken ? pool_.anything() : beyond_negation(pool_, "the format " + quote(format.name));
}

}  // namespace tarn::grammar::schema

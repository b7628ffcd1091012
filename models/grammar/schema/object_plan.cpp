#include "models/grammar/schema/object_plan.h"

#include <algorithm>

namespace tarn::grammar::schema {
namespace {

constexpr size_t kMaxPatternsInPairs = 4;

using PatternSet = std::set<std::string_view>;

// The members whose names match just these of the case's patterns.
ObjectPlan::Others others_matching(const PatternSet& matched, const Case& object, const Constraint* any_name,
                                   ConstraintPool& pool) {
  Constraints names = {any_name};
  Constraints values;
  for (const std::string_view pattern : matched) names.push_back(pool.add(Matches{std::string(pattern)}));
  for (const Members* members : object.each<Members>()) {
    const size_t before = values.size();
    for (const auto& [pattern, value] : members->patterns) {
      if (matched.contains(pattern)) values.push_back(value);
    }
    if (values.size() == before && members->rest != nullptr) values.push_back(members->rest);
  }
  // A further pattern may match too if it asks nothing more.
  std::set<const Constraint*> asked(values.begin(), values.end());
  asked.insert(pool.anything());
  for (const Members* members : object.each<Members>()) {
    for (const auto& [pattern, value] : members->patterns) {
      if (!asked.contains(value)) names.push_back(pool.negated(pool.add(Matches{pattern})));
    }
  }
  return {pool.all_of(names), pool.all_of(values)};
}

// Which patterns the names may match together. The empty set stands for additionalProperties.
std::vector<PatternSet> sets_of_patterns(const Case& object, bool wants_unmatched, const ConstraintPool& pool) {
  PatternSet patterns;
  bool has_rest = false;
  for (const Members* members : object.each<Members>()) {
    has_rest = has_rest || members->rest != nullptr;
    for (const auto& [pattern, value] : members->patterns) {
      if (value != pool.nothing()) patterns.insert(pattern);
    }
  }
  std::vector<PatternSet> sets;
  for (const std::string_view first : patterns) {
    sets.push_back({first});
    if (patterns.size() > kMaxPatternsInPairs) continue;
    for (auto second = patterns.upper_bound(first); second != patterns.end(); ++second)
      sets.push_back({first, *second});
  }
  if (wants_unmatched && (patterns.empty() || has_rest)) sets.emplace_back();
  return sets;
}

// The names that propertyNames lists, if it does.
std::vector<std::string> listed_names(const Constraint* any_name, Solver& solver) {
  std::vector<std::string> names;
  for (const Case& one : solver.solve(any_name).cases) {
    for (const Json* name : one.values.value_or(std::vector<const Json*>())) names.push_back(name->get<std::string>());
  }
  return names;
}

}  // namespace

ObjectPlan plan_object(const Case& object, Solver& solver, ConstraintPool& pool, CompileBudget& budget) {
  ObjectPlan plan = {{}, {}, object.count(kObject)};
  Constraints on_names = {pool.add(OfType{kString})};
  for (const Names* names : object.each<Names>()) on_names.push_back(names->part);
  std::set<std::string> taken;
  const auto declare = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (taken.insert(name).second)
        plan.properties.push_back({name, solver.on_property(object, name), object.is_required(name)});
    }
  };
  declare(object.declared_names());
  if (plan.count.least > std::ssize(plan.properties) + 1) declare(listed_names(pool.all_of(on_names), solver));
  const auto can_be_given = [&](const ObjectPlan::Property& property) { return property.value != pool.nothing(); };
  const bool wants_unmatched =
      std::ranges::count_if(plan.properties, can_be_given) < std::max<Index>(plan.count.least, 1);
  const std::vector<PatternSet> sets = sets_of_patterns(object, wants_unmatched, pool);
  if (sets.empty()) return plan;
  size_t patterns = 0;
  for (const Members* members : object.each<Members>()) {
    for (const auto& entry : members->named) taken.insert(entry.first);
    patterns += members->patterns.size();
  }
  for (const std::string& name : taken) budget.spend(name.size());
  if (!taken.empty()) on_names.push_back(pool.negated(pool.add(Enum(Json(taken)))));
  for (const PatternSet& matched : sets) {
    budget.spend(object.bytes() + 16 * patterns);
    const ObjectPlan::Others others = others_matching(matched, object, pool.all_of(on_names), pool);
    if (others.values != pool.nothing()) plan.others.push_back(others);
  }
  return plan;
}

}  // namespace tarn::grammar::schema

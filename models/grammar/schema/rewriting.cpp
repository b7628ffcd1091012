#include "models/grammar/schema/rewriting.h"

#include <algorithm>

namespace tarn::grammar::schema {
namespace {

constexpr Index kPositionsOfMatches = 4;

// The constraints in a scope that every value of the case satisfies, and which thus evaluate properties and items.
Case evaluating(const Constraint* scope, const Case& within, CompileBudget& budget) {
  const std::set<const Constraint*> chosen(within.branches.begin(), within.branches.end());
  std::set<const Constraint*> seen;
  Case found;
  for (Constraints stack = {scope}; !stack.empty();) {
    const Constraint* part = stack.back();
    stack.pop_back();
    budget.spend(0);
    if (!seen.insert(part).second) continue;
    const auto add_chosen = [&](const Constraints& branches) {
      budget.spend(branches.size());
      std::ranges::copy_if(branches, std::back_inserter(stack),
                           [&](const Constraint* one) { return chosen.contains(one); });
    };
    if (const auto* reference = part->as<Reference>()) stack.push_back(*reference->target);
    if (const auto* all = part->as<AllOf>()) stack.insert(stack.end(), all->parts.begin(), all->parts.end());
    if (const auto* any = part->as<AnyOf>()) add_chosen(any->parts);
    if (const auto* one = part->as<OneOf>()) add_chosen(one->parts);
    found.parts.push_back(part);
  }
  return found;
}

}  // namespace

const Constraint* rewritten(const Contains& wanted, ConstraintPool& pool, CompileBudget& budget) {
  if (wanted.least > wanted.most) return pool.add(Count{kArray, 1, 0});
  const Constraint* other = wanted.most == kUnbounded ? pool.anything() : pool.negated(wanted.part);
  Constraints ways;
  for (Index before = 0; before < (wanted.least == 0 ? 1 : kPositionsOfMatches); ++before) {
    budget.spend(sizeof(void*) * wanted.least);
    Items items = {Constraints(before, other), other};
    items.first.resize(before + wanted.least, wanted.part);
    items.first.resize(items.first.size() + std::min(wanted.most - wanted.least, kPositionsOfMatches), pool.anything());
    if (wanted.most == kUnbounded) items.first.resize(before + wanted.least);
    ways.push_back(pool.all_of({pool.add(Count{kArray, before + wanted.least}), pool.add(std::move(items))}));
  }
  return pool.any_of(ways);
}

const Constraint* rewritten(const Unevaluated& rest, const Case& within, ConstraintPool& pool, CompileBudget& budget) {
  const Case scope = evaluating(rest.scope, within, budget);
  const auto has_rest = [](const auto* part) { return part->rest != nullptr; };
  if (rest.type == kArray) {
    if (std::ranges::any_of(scope.each<Items>(), has_rest)) return pool.anything();
    budget.spend(sizeof(void*) * scope.prefix_length());
    return pool.add(Items{Constraints(scope.prefix_length(), pool.anything()), rest.part});
  }
  if (std::ranges::any_of(scope.each<Members>(), has_rest)) return pool.anything();
  Members others = {.rest = rest.part};
  const auto exempt = [&](auto& into, const auto& from) {
    for (const auto& entry : from) {
      budget.spend(entry.first.size());
      into[entry.first] = pool.anything();
    }
  };
  for (const Members* members : scope.each<Members>()) {
    exempt(others.named, members->named);
    exempt(others.patterns, members->patterns);
  }
  return pool.add(std::move(others));
}

}  // namespace tarn::grammar::schema

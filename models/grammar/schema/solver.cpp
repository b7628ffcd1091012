#include "models/grammar/schema/solver.h"

#include <utility>

#include "core/strings.h"
#include "models/grammar/schema/negation.h"
#include "models/grammar/schema/rewriting.h"

namespace tarn::grammar::schema {
namespace {

// Independent choices multiply. Beyond this many cases, each alternative is kept in some combinations only.
constexpr size_t kMaxCombinations = 128;
constexpr size_t kMaxWaysToBreak = 12;    // for all the negations of a case together
constexpr size_t kMaxLookAheadDepth = 8;  // into required properties and items

template <class Item>
void move_to_end(std::vector<Item>& all, std::vector<Item> more) {
  all.insert(all.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

bool is_absence(const Constraint* constraint) {
  const auto* members = constraint->as<Members>();
  return members != nullptr && members->order.empty() && !members->named.empty();
}

}  // namespace

const Solution& Solver::solve(const Constraint* constraint) {
  if (const auto found = solutions_.find(constraint); found != solutions_.end()) return found->second;
  unsolved_.push_back(constraint);
  Constraints outer_references = std::exchange(references_, {});
  Constraints outer_obstacles = std::exchange(obstacles_, {});
  Cases settled;
  for (const Case& one : with(Case(), constraint)) {
    if (one.values) {
      settled.push_back(one);
      continue;
    }
    for (const Types type : {kObject, kArray, kString, kNumber, kBoolean | kNull}) {
      if ((one.intended_types() & type) == 0) continue;
      budget_.spend(sizeof(Case) + one.bytes());
      Case typed = one;
      typed.types = one.intended_types() & type;
      typed.is_typed = true;
      if ((type & kNull) != 0 && !add(typed, pool_.add(Enum(Json::array({true, false, nullptr}))))) continue;
      settle(std::move(typed), settled);
    }
  }
  references_ = std::move(outer_references);
  unsolved_.pop_back();
  obstacles_ = pool_.distinct(obstacles_);
  return solutions_[constraint] = {std::move(settled), std::exchange(obstacles_, std::move(outer_obstacles))};
}

const Constraint* Solver::on_property(const Case& within, const std::string& name) {
  budget_.spend(name.size() + within.bytes());
  for (const Names* names : within.each<Names>()) {
    const Truth truth = validator_.test(names->part, name);
    if (truth == Truth::kFalse) return pool_.nothing();
    if (truth == Truth::kUnknown && !is_lenient_) return pool_.unsupported("propertyNames", " for " + quote(name));
  }
  Constraints parts;
  for (const Members* members : within.each<Members>()) {
    Validator::Applying applying = validator_.applying(*members, name);
    move_to_end(parts, std::move(applying.surely));
    if (!is_lenient_) move_to_end(parts, std::move(applying.perhaps));
  }
  return pool_.all_of(parts);
}

Solver::Cases Solver::with(const Case& one, const Constraint* constraint) {
  budget_.spend(sizeof(Case) + one.bytes());
  return with(Cases{one}, constraint);
}

Solver::Cases Solver::with(Cases cases, const Constraint* constraint) {
  if (cases.empty()) return cases;
  budget_.spend(0);
  if (++depth_ > 3 * kMaxSchemaDepth) throw too_deep();
  const bool are_listed = std::ranges::all_of(cases, [](const Case& one) { return one.values.has_value(); });
  if (const auto* reference = constraint->as<Reference>()) {
    // A reference that leads straight back to itself adds no value.
    if (contains(references_, constraint)) cases.clear();
    references_.push_back(constraint);
    cases = with(std::move(cases), *reference->target);
    references_.pop_back();
  } else if (const auto* all = constraint->as<AllOf>()) {
    for (const Constraint* part : all->parts) cases = with(std::move(cases), part);
  } else if (const auto* disputed = constraint->as<Disputed>()) {
    cases = with(std::move(cases), disputed->part);
  } else if (const auto* any = constraint->as<AnyOf>(); any != nullptr && !are_listed) {
    cases = with_any_of(cases, any->parts, nullptr);
  } else if (const auto* choice = constraint->as<OneOf>(); choice != nullptr && !are_listed) {
    cases = with_any_of(cases, choice->parts, choice);
  } else if (const auto* wanted = constraint->as<Contains>(); wanted != nullptr && !are_listed) {
    cases = with(std::move(cases), rewritten(*wanted, pool_, budget_));
  } else {
    Cases kept;
    for (Case& one : cases) {
      if (add(one, constraint)) kept.push_back(std::move(one));
    }
    cases = std::move(kept);
  }
  --depth_;
  return cases;
}

// Where the combinations are too many, it is enough that each case and each branch is in one. The last case gets all
// branches, so that beside an answer that meets no condition there remains one that meets every one.
Solver::Cases Solver::with_any_of(const Cases& cases, const Constraints& branches, const OneOf* exclusive) {
  const bool keeps_all = cases.size() * branches.size() <= kMaxCombinations;
  std::vector<bool> is_branch_kept(branches.size());
  bool has_skipped = false;
  Cases combined;
  for (const Case& one : cases) {
    budget_.spend(branches.size() + one.bytes());
    // As where several properties depend on the same one. The other branch would only have fewer values.
    if (exclusive == nullptr && branches.size() == 2 && is_absence(branches[0]) && contains(one.parts, branches[1])) {
      combined.push_back(one);
      continue;
    }
    bool is_case_kept = false;
    for (size_t i = 0; i < branches.size(); ++i) {
      if (!keeps_all && is_case_kept && is_branch_kept[i] && &one != &cases.back()) {
        has_skipped = true;
        continue;
      }
      Cases found = with(one, branches[i]);
      if (exclusive != nullptr) found = without_others(std::move(found), *exclusive, i);
      for (Case& each : found) each.branches.push_back(branches[i]);
      if (!found.empty()) is_case_kept = is_branch_kept[i] = true;
      move_to_end(combined, std::move(found));
    }
  }
  if (has_skipped && !is_lenient_)
    obstacles_.push_back(
        pool_.add(Unsupported{"the schema's alternatives and conditions have too many combinations", "use fewer"}));
  return combined;
}

Solver::Cases Solver::without_others(Cases cases, const OneOf& choice, size_t chosen) {
  if (!tags_.contains(&choice)) tags_[&choice] = tags_of(choice, budget_);
  const Tags& tags = tags_[&choice];
  if (tags.is_value) return cases;
  Cases kept;
  for (Case& one : cases) {
    const auto is_required = [&](const std::string& name) { return one.is_required(name); };
    if (!one.values && one.intended_types() == kObject && std::ranges::any_of(tags.properties, is_required)) {
      one.types = kObject;
      kept.push_back(std::move(one));
      continue;
    }
    Constraints others = choice.parts;
    others.erase(others.begin() + static_cast<Index>(chosen));
    if (add(one, pool_.negated(pool_.any_of(others)))) kept.push_back(std::move(one));
  }
  return kept;
}

bool Solver::add(Case& one, const Constraint* constraint) {
  budget_.spend(one.bytes());
  if (constraint == pool_.anything() || constraint == pool_.nothing()) return constraint == pool_.anything();
  if (constraint->as<Unsupported>()) {
    if (!is_lenient_) obstacles_.push_back(constraint);
    return is_lenient_;
  }
  if (one.values) return filter_values(one, constraint);
  if (const auto* listed = constraint->as<Enum>()) return add_values(one, *listed);
  if (const auto* rest = constraint->as<Unevaluated>()) return add(one, rewritten(*rest, one, pool_, budget_));
  if (const auto* typed = constraint->as<OfType>()) {
    one.types &= typed->types;
    one.is_typed = true;
  } else if (const auto* negation = constraint->as<Not>()) {
    one.to_break.push_back(negation->part);  // once all the properties are known
  } else if (!contains(one.parts, constraint)) {
    one.parts.push_back(constraint);
    if ((one.types & constraint->subject()) != 0 && !is_consistent(one, constraint))
      one.types &= ~constraint->subject();
  }
  return one.types != 0;
}

bool Solver::add_values(Case& one, const Enum& listed) {
  Constraints asked = std::exchange(one.parts, {});
  asked.insert(asked.begin(), pool_.add(OfType{one.types}));
  for (const Constraints& broken : {std::exchange(one.excluded, {}), std::exchange(one.to_break, {})}) {
    for (const Constraint* part : broken) asked.push_back(pool_.negated(part));
  }
  one.values.emplace();
  for (const Json& value : listed.values()) one.values->push_back(&value);
  return filter_values(one, pool_.all_of(asked));
}

bool Solver::filter_values(Case& one, const Constraint* constraint) {
  std::erase_if(*one.values, [&](const Json* value) {
    const Truth truth = validator_.test(constraint, *value);
    if (truth != Truth::kUnknown || is_lenient_) return truth == Truth::kFalse;
    const std::string text = value->dump(-1, ' ', /*ensure_ascii=*/true);
    budget_.spend(text.size());
    obstacles_.push_back(pool_.add(
        Unsupported{fmt::format("it is not certain that the schema's other keywords allow its value {:.80}", text),
                    "remove them from beside the enum or const"}));
    return true;
  });
  return !one.values->empty();
}

// False if it is plain that no value of the constraint's subject remains.
bool Solver::is_consistent(const Case& one, const Constraint* added) {
  if (added->subject() == kNumber) return one.has_room_between_bounds();
  const Count count = one.count(added->subject());
  if (count.least > count.most) return false;
  if (count.type == kArray) {
    for (Index i = 0; i < std::min(count.least, one.prefix_length() + 1); ++i) {
      budget_.spend(one.bytes());
      if (!may_hold(pool_.all_of(one.on_item(i)))) return false;
    }
  }
  if (count.type != kObject || added->as<Count>()) return true;
  const auto can_be_given = [&](const std::string& name) { return may_hold(on_property(one, name)); };
  if (const auto* required = added->as<Required>()) return std::ranges::all_of(required->order, can_be_given);
  if (const auto* members = added->as<Members>();
      members != nullptr && members->patterns.empty() && members->rest == nullptr) {
    return std::ranges::all_of(members->named, [&](const auto& entry) {
      budget_.spend(entry.first.size() + one.bytes());
      return !one.is_required(entry.first) || can_be_given(entry.first);
    });
  }
  return std::ranges::all_of(one.each<Required>(), [&](const Required* required) {
    return std::ranges::all_of(required->order, can_be_given);
  });
}

bool Solver::may_hold(const Constraint* constraint) {
  const bool is_out_of_reach = unsolved_.size() >= kMaxLookAheadDepth || contains(unsolved_, constraint);
  if (is_out_of_reach && !solutions_.contains(constraint)) return constraint != pool_.nothing();
  const Solution& solution = solve(constraint);
  if (solution.cases.empty() && !solution.obstacles.empty()) obstacles_.push_back(solution.obstacles[0]);
  return !solution.cases.empty();
}

// Works out the negations of a case with one type, depth first.
void Solver::settle(Case one, Cases& settled) {
  const size_t most = settled.size() + kMaxWaysToBreak;
  for (Cases stack = {std::move(one)}; !stack.empty() && settled.size() < most;) {
    Case next = std::move(stack.back());
    stack.pop_back();
    if (next.to_break.empty()) {
      settled.push_back(std::move(next));
      continue;
    }
    const Constraint* constraint = next.to_break.back();
    next.to_break.pop_back();
    Cases ways = breaking(next, constraint);
    stack.insert(stack.end(), std::move_iterator(ways.rbegin()), std::move_iterator(ways.rend()));
  }
}

Solver::Cases Solver::breaking(const Case& one, const Constraint* constraint) {
  Negation negation(one, pool_, validator_, budget_);
  if (negation.is_exclusion(constraint)) {
    Cases cases = {one};
    cases[0].excluded.push_back(constraint);
    return cases;
  }
  const size_t earlier_obstacles = obstacles_.size();
  const auto breaking_any_of = [&](const Constraints& conditions) {
    Cases cases;
    for (size_t i = 0; i < conditions.size() && cases.size() < kMaxWaysToBreak; ++i) {
      for (const Constraint* way : negation.ways_to_break(conditions[i])) move_to_end(cases, with(one, way));
    }
    if (!cases.empty()) obstacles_.resize(earlier_obstacles);
    return cases;
  };
  // To break a condition that the case's values would not meet anyway loses none of them.
  const auto is_unmet = [&](const Constraint* condition) {
    const auto* required = condition->as<Required>();
    if (required != nullptr && !one.declares(required->order[0])) return true;
    if (condition->subject() == 0 && !condition->as<OfType>()) return false;
    return with(one, condition).empty();
  };
  const Constraints conditions = negation.conditions_of(constraint);
  if (const auto unmet = std::ranges::find_if(conditions, is_unmet); unmet != conditions.end()) {
    if (Cases cases = breaking_any_of({*unmet}); !cases.empty()) return cases;
  }
  return breaking_any_of(conditions);
}

}  // namespace tarn::grammar::schema

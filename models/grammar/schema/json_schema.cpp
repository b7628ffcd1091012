#include "models/grammar/schema/json_schema.h"

#include <map>
#include <set>
#include <tuple>

#include "models/grammar/json/notation_rules.h"
#include "models/grammar/schema/object_plan.h"
#include "models/grammar/schema/omissions.h"
#include "models/grammar/schema/reader.h"
#include "models/grammar/schema/scalars.h"
#include "models/grammar/schema/solver.h"

namespace tarn::grammar {
namespace schema {
namespace {

constexpr size_t kMaxPermutedMembers = 7;

class Compiler {
 public:
  Compiler(Grammar& grammar, const SchemaOptions& options)
      : grammar_(grammar), options_(options), notation_(grammar, options.notation) {}

  Rule compile(const Json& schema) {
    Reading reading = read_schema(schema, pool_, budget_, options_.is_lenient);
    warn_once(reading.warnings);
    const Rule root = options_.notation
                          ? rule_of(pool_.all_of({pool_.add(OfType{kObject}), reading.constraint}), Place::kOutermost)
                          : rule_of(reading.constraint);
    grammar_.mark_possible(first_);
    const std::vector<std::string> warnings = omissions_.warnings(first_, root);
    if (!options_.is_lenient) warn_once(warnings);
    return root;
  }

 private:
  using Place = NotationRules::Place;

  // A constraint is compiled once, wherever it occurs, which also ties up recursion.
  Rule rule_of(const Constraint* constraint, Place place = Place::kValue) {
    if (const auto found = known_.find({constraint, place}); found != known_.end()) return found->second;
    if (++depth_ > kMaxSchemaDepth) throw too_deep();
    const Rule rule = known_[{constraint, place}] = grammar_.impossible();
    const Solution& solution = solver_.solve(constraint);
    for (const Constraint* obstacle : solution.obstacles) {
      const Unsupported& why = *obstacle->as<Unsupported>();
      grammar_.add_alternative(rule, omissions_.left_out(Error(why.cause, why.remedy)));
    }
    std::set<const Json*> listed;
    for (const Case& one : solution.cases) {
      budget_.spend(one.bytes());
      if (!one.values) grammar_.add_alternative(rule, rule_of(one, place));
      for (const Json* value : one.values.value_or(std::vector<const Json*>())) {
        if (listed.insert(value).second) grammar_.add_alternative(rule, notation_.literal(*value, place));
      }
    }
    --depth_;
    return rule;
  }

  Rule rule_of(const Case& one, Place place) {
    if (one.types == kObject) return object(one, place);
    if (one.types == kArray) return array(one);
    try {
      return one.types == kString ? string(strings_in(one), place) : number(numbers_in(one));
    } catch (const LimitError&) {
      throw;
    } catch (const Error& error) {
      if (!options_.is_lenient) return omissions_.left_out(error);
      if (one.types == kString) return string(lengths_of(strings_in(one)), place);
      return number(numbers_in({.types = one.types | kInteger, .parts = one.parts}));
    }
  }

  static StringSchema lengths_of(const StringSchema& strings) {
    return {.min_length = strings.min_length, .max_length = strings.max_length};
  }

  Rule string(const StringSchema& strings, Place place) {
    const Pattern pattern = strings_of(strings, budget_);
    const bool is_too_narrow = options_.is_lenient && notation_.loses_strings(pattern, place);
    return notation_.string(is_too_narrow ? strings_of(lengths_of(strings), budget_) : pattern, place);
  }

  Rule number(const Numbers& numbers) {
    if (!numbers.is_narrowed) return json_number(grammar_, numbers.range, budget_);
    const Error why("only a short range of numbers is supported where integers or multiples are excluded",
                    "write anyOf instead of oneOf, or give a minimum and a maximum");
    if (options_.is_lenient) throw Error(why);
    const Rule some = json_number(grammar_, numbers.range, budget_);
    return grammar_.choice({some, omissions_.left_out(why)});
  }

  Rule array(const Case& one) {
    const Count count = one.count(kArray);
    if (one.each<Unique>().empty() || count.most <= 1) return list(one, count.least, count.most);
    const std::optional<std::vector<const Json*>> values = listed_items(one);
    if (notation_.has_json_arrays())
      return grammar_.set(list(one, count.least, values ? std::min(count.most, std::ssize(*values)) : count.most));
    if (values) return ordered_set(*values, count);
    if (options_.is_lenient) return list(one, count.least, count.most);
    const Error why = not_enforced("uniqueItems", " in this model's tool calls, but for the values of an enum");
    return grammar_.choice({list(one, count.least, 1), omissions_.left_out(why)});
  }

  Rule list(const Case& one, Index least, Index most) {
    const auto item = [&](Index position) {
      budget_.spend(one.bytes());
      return rule_of(position < most ? pool_.all_of(one.on_item(position)) : pool_.nothing());
    };
    std::vector<Rule> first(std::min(one.prefix_length(), most));
    for (Index i = 0; i < std::ssize(first); ++i) first[i] = item(i);
    return notation_.layout(Place::kValue).list(JsonLayout::kSquare, first, item(std::ssize(first)), least, most);
  }

  // The values that any item may have, if they are listed.
  std::optional<std::vector<const Json*>> listed_items(const Case& one) {
    if (one.prefix_length() > 0) return {};
    std::vector<const Json*> values;
    std::set<std::string> seen;
    for (const Case& item : solver_.solve(pool_.all_of(one.on_item(0))).cases) {
      if (!item.values) return {};
      for (const Json* value : *item.values) {
        const std::string key = Enum::key_of(*value);
        budget_.spend(key.size());
        if (seen.insert(key).second) values.push_back(value);
      }
    }
    return values.empty() ? std::nullopt : std::optional(values);
  }

  Rule ordered_set(const std::vector<const Json*>& values, Count count) {
    std::vector<JsonLayout::Element> elements;
    elements.reserve(values.size());
    for (const Json* value : values) elements.push_back({notation_.literal(*value, Place::kValue), false});
    return notation_.layout(Place::kValue).selection(JsonLayout::kSquare, elements, count.least, count.most);
  }

  // The cases of a schema have most of their members in common.
  Rule member(const std::string& name, Rule value, Place object) {
    const auto [known, is_new] = members_.try_emplace({name, value, object});
    if (is_new) known->second = notation_.member(notation_.literal(name, notation_.key_in(object)), value, object);
    return known->second;
  }

  Rule object(const Case& one, Place place) {
    const ObjectPlan plan = plan_object(one, solver_, pool_, budget_);
    std::vector<JsonLayout::Element> members;
    for (const ObjectPlan::Property& property : plan.properties) {
      if (property.value == pool_.nothing() && !property.is_required) continue;
      const Rule value = rule_of(property.value, notation_.value_in(place));
      members.push_back({member(property.name, value, place), property.is_required});
      if (!property.is_required)
        omissions_.add_optional_property(property.name, one.declaration_of(property.name), value);
    }
    std::optional<Rule> others;
    for (const ObjectPlan::Others& kind : plan.others) {
      const Rule name = rule_of(kind.names, notation_.key_in(place));
      const Rule other = notation_.member(name, rule_of(kind.values, notation_.value_in(place)), place);
      others = others ? grammar_.choice({*others, other}) : other;
    }
    Index least = plan.count.least;
    if (others && least > std::ssize(members) + 1) {  // the model may repeat a name, so only the first is sure to count
      if (!options_.is_lenient)
        return omissions_.left_out(not_enforced("minProperties", " above 1 without properties"));
      least = std::ssize(members) + 1;
    }
    JsonLayout& layout = notation_.layout(place);
    if (options_.any_order && members.size() <= kMaxPermutedMembers && least == 0 && plan.count.most == kUnbounded)
      return layout.permutation(notation_.braces(place), members, others);
    return layout.selection(notation_.braces(place), members, least, plan.count.most, others);
  }

  Grammar& grammar_;
  const SchemaOptions& options_;
  Rule first_ = static_cast<Rule>(grammar_.size());
  NotationRules notation_;
  CompileBudget own_budget_;
  CompileBudget& budget_ = options_.budget != nullptr ? *options_.budget : own_budget_;
  ConstraintPool pool_{budget_};
  Solver solver_{pool_, budget_, options_.is_lenient};
  Omissions omissions_{grammar_, budget_};
  std::map<std::pair<const Constraint*, Place>, Rule> known_;
  std::map<std::tuple<std::string, Rule, Place>, Rule> members_;
  int depth_ = 0;
};

}  // namespace
}  // namespace schema

Rule json_schema(Grammar& grammar, const OrderedJson& schema, const SchemaOptions& options) {
  if (std::ssize(schema.dump()) > kMaxSchemaBytes) throw too_large();
  return schema::Compiler(grammar, options).compile(schema);
}

}  // namespace tarn::grammar

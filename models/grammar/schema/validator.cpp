#include "models/grammar/schema/validator.h"

#include <algorithm>

#include "core/utf8.h"
#include "models/grammar/json/json_number.h"

namespace tarn::grammar::schema {
namespace {

Truth truth_of(bool holds) { return holds ? Truth::kTrue : Truth::kFalse; }

long double exact_value(const Json& number) {
  if (number.is_number_unsigned()) return number.get<std::uint64_t>();
  return number.is_number_integer() ? static_cast<long double>(number.get<std::int64_t>()) : number.get<double>();
}

// Whether from `least` to `most` of them are true.
Truth count_within(const std::vector<Truth>& truths, Index least, Index most) {
  const Index fewest = std::ranges::count(truths, Truth::kTrue);
  const Index greatest = fewest + std::ranges::count(truths, Truth::kUnknown);
  if (greatest < least || fewest > most) return Truth::kFalse;
  return fewest >= least && greatest <= most ? Truth::kTrue : Truth::kUnknown;
}

// The constraints that hold no others.

Truth test_leaf(const Unsupported& /*unsupported*/, const Json& /*value*/) { return Truth::kUnknown; }

Truth test_leaf(const Unevaluated& /*rest*/, const Json& value) {
  return value.empty() ? Truth::kTrue : Truth::kUnknown;
}

// In draft 4, 1.0 is no integer.
Truth test_leaf(const OfType& typed, const Json& value) {
  const Types readings = type_of(value) | (value.is_number_float() ? kFraction : 0);
  return (readings & typed.types) == 0    ? Truth::kFalse
         : (readings & ~typed.types) == 0 ? Truth::kTrue
                                          : Truth::kUnknown;
}

Truth test_leaf(const Count& count, const Json& value) {
  const Index size = value.is_string() ? count_characters(value.get_ref<const std::string&>()) : std::ssize(value);
  return truth_of(count.least <= size && size <= count.most);
}

Truth test_leaf(const Required& required, const Json& value) {
  const auto is_required = [&](const auto& entry) { return required.names.contains(entry.first); };
  return truth_of(std::ranges::count_if(value.get_ref<const Json::object_t&>(), is_required) ==
                  std::ssize(required.names));
}

Truth test_leaf(const Unique& /*unique*/, const Json& value) {
  return truth_of(Enum(value).values().size() == value.size());
}

Truth test_leaf(const Bound& bound, const Json& value) {
  const long double number = exact_value(value);
  return truth_of(number == bound.exact() ? !bound.is_exclusive : (number < bound.exact()) == bound.is_upper);
}

Truth test_leaf(const MultipleOf& multiple, const Json& value) {
  if (is_surely_multiple(value.get<double>(), multiple.divisor)) return Truth::kTrue;
  return is_perhaps_multiple(value.get<double>(), multiple.divisor) ? Truth::kUnknown : Truth::kFalse;
}

}  // namespace

template <class Form>
Truth Validator::test_form(const Form& form, const Json& value) {
  return test_leaf(form, value);
}

Truth Validator::test(const Constraint* constraint, const Json& value) {
  const Types subject = constraint->subject();
  budget_.spend(0);
  if (subject != 0 && (subject & type_of(value)) == 0) return Truth::kTrue;
  if (subject != 0) budget_.spend(value.dump().size());
  if (++depth_ > 4 * kMaxSchemaDepth) throw too_deep();
  const Truth truth = std::visit([&](const auto& form) { return this->test_form(form, value); }, constraint->form);
  --depth_;
  return truth;
}

Validator::Applying Validator::applying(const Members& members, const std::string& name) {
  Applying applying;
  if (const auto found = members.named.find(name); found != members.named.end())
    applying.surely.push_back(found->second);
  for (const auto& [pattern, part] : members.patterns) {
    const Truth truth = matches(pattern, name);
    if (truth != Truth::kFalse) (truth == Truth::kTrue ? applying.surely : applying.perhaps).push_back(part);
  }
  if (members.rest != nullptr && applying.surely.empty())
    (applying.perhaps.empty() ? applying.surely : applying.perhaps).push_back(members.rest);
  return applying;
}

Truth Validator::matches(const std::string& pattern, const std::string& text) {
  budget_.spend(pattern.size());
  return patterns_.try_emplace(pattern, StringSchema{.patterns = {pattern}}, budget_).first->second(text);
}

Truth Validator::test_form(const Format& format, const Json& value) {
  StringTest& test = formats_.try_emplace(format.name, StringSchema{.formats = {format.name}}, budget_).first->second;
  return test(value.get_ref<const std::string&>());
}

Truth Validator::test_form(const AllOf& all, const Json& value) {
  Truth truth = Truth::kTrue;
  for (const Constraint* part : all.parts) {
    if (truth != Truth::kFalse) truth = std::min(truth, test(part, value));
  }
  return truth;
}

Truth Validator::test_form(const AnyOf& any, const Json& value) {
  Truth truth = Truth::kFalse;
  for (const Constraint* part : any.parts) {
    if (truth != Truth::kTrue) truth = std::max(truth, test(part, value));
  }
  return truth;
}

Truth Validator::test_form(const OneOf& one, const Json& value) {
  std::vector<Truth> truths;
  truths.reserve(one.parts.size());
  for (const Constraint* part : one.parts) truths.push_back(test(part, value));
  return count_within(truths, 1, 1);
}

Truth Validator::test_form(const Not& negation, const Json& value) {
  return count_within({test(negation.part, value)}, 0, 0);
}

Truth Validator::test_form(const Reference& reference, const Json& value) { return test(*reference.target, value); }

Truth Validator::test_form(const Disputed& disputed, const Json& value) {
  return std::max(test(disputed.part, value), Truth::kUnknown);
}

Truth Validator::test_form(const Enum& listed, const Json& value) {
  const std::string key = Enum::key_of(value);
  budget_.spend(key.size());
  return truth_of(listed.keys().contains(key));
}

Truth Validator::test_form(const Members& members, const Json& value) {
  Truth truth = Truth::kTrue;
  for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
    const Applying parts = applying(members, name);
    for (const Constraint* part : parts.surely) truth = std::min(truth, test(part, member));
    for (const Constraint* part : parts.perhaps) truth = std::min(truth, test_form(Disputed{part}, member));
  }
  return truth;
}

Truth Validator::test_form(const Names& names, const Json& value) {
  Truth truth = Truth::kTrue;
  for (const auto& entry : value.items()) truth = std::min(truth, test(names.part, entry.key()));
  return truth;
}

Truth Validator::test_form(const Items& items, const Json& value) {
  Truth truth = Truth::kTrue;
  for (size_t i = 0; i < value.size(); ++i) {
    const Constraint* part = i < items.first.size() ? items.first[i] : items.rest;
    if (part != nullptr) truth = std::min(truth, test(part, value[i]));
  }
  return truth;
}

Truth Validator::test_form(const Contains& wanted, const Json& value) {
  std::vector<Truth> truths;
  for (const Json& item : value) truths.push_back(test(wanted.part, item));
  return count_within(truths, wanted.least, wanted.most);
}

Truth Validator::test_form(const Matches& wanted, const Json& value) {
  return matches(wanted.pattern, value.get_ref<const std::string&>());
}

}  // namespace tarn::grammar::schema

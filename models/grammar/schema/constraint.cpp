#include "models/grammar/schema/constraint.h"

#include <cmath>

#include "core/strings.h"

namespace tarn::grammar::schema {
namespace {

// With its keys in order, and whole numbers as integers.
nlohmann::json canonical(const Json& value) {
  if (value.is_number_float() && type_of(value) == kInteger) {
    const auto number = value.get<double>();
    if (number >= 0 && number < 0x1p64) return static_cast<std::uint64_t>(number);
    if (number < 0 && number >= -0x1p63) return static_cast<std::int64_t>(number);
  }
  if (value.is_primitive()) return nlohmann::json(value);
  nlohmann::json result = value.is_array() ? nlohmann::json::array() : nlohmann::json::object();
  for (const auto& entry : value.items()) {
    (value.is_array() ? result.emplace_back() : result[entry.key()]) = canonical(entry.value());
  }
  return result;
}

// What it takes to copy or compare it, beyond its own size.
size_t bytes_in(const Constraint& constraint) {
  size_t bytes = 0;
  const auto add_names = [&](const auto& by_name) {
    for (const auto& entry : by_name) bytes += sizeof(entry) + entry.first.size();
  };
  if (const auto* members = constraint.as<Members>()) {
    add_names(members->named);
    add_names(members->patterns);
  }
  if (const auto* required = constraint.as<Required>()) {
    for (const std::string& name : required->order) bytes += sizeof(std::string) + name.size();
  }
  if (const auto* listed = constraint.as<Enum>()) {
    for (const std::string& key : listed->keys()) bytes += sizeof(std::string) + key.size();
  }
  return constraint.as<Matches>() ? constraint.as<Matches>()->pattern.size() : bytes;
}

}  // namespace

Types type_of(const Json& value) {
  if (value.is_number()) return value.get<double>() == std::trunc(value.get<double>()) ? kInteger : kFraction;
  if (value.is_structured()) return value.is_object() ? kObject : kArray;
  return value.is_string() ? kString : value.is_boolean() ? kBoolean : kNull;
}

Enum::Enum(const Json& values) : text_(values.dump()) {
  for (const Json& value : values) {
    if (keys_.insert(key_of(value)).second) values_.push_back(value);
    types_ |= type_of(value);
  }
}

std::string Enum::key_of(const Json& value) { return canonical(value).dump(); }

Number number_of(const Json& value) {
  if (value.is_number_integer() && value.get<double>() < 0x1p63) return value.get<std::int64_t>();
  return value.get<double>();
}

Types Constraint::subject() const {
  if (const auto* count = as<Count>()) return count->type;
  if (const auto* unevaluated = as<Unevaluated>()) return unevaluated->type;
  if (as<Required>() || as<Members>() || as<Names>()) return kObject;
  if (as<Items>() || as<Contains>() || as<Unique>()) return kArray;
  if (as<Matches>() || as<Format>()) return kString;
  return as<Bound>() || as<MultipleOf>() ? kNumber : 0;
}

const Constraint* ConstraintPool::add(Constraint::Form form) {
  const auto [kept, is_new] = constraints_.insert({std::move(form)});
  budget_.spend(bytes_in(*kept) + (is_new ? sizeof(Constraint) : 0));
  return &*kept;
}

const Constraint* ConstraintPool::all_of(const Constraints& parts) {
  if (contains(parts, nothing_)) return nothing_;
  Constraints kept = distinct(parts, anything_);
  const Not* last = kept.empty() ? nullptr : kept.back()->as<Not>();
  if (last != nullptr && contains(kept, last->part)) return nothing_;
  return kept.size() == 1 ? kept[0] : add(AllOf{std::move(kept)});
}

const Constraint* ConstraintPool::any_of(const Constraints& parts) {
  Constraints kept = distinct(parts, nothing_);
  return kept.size() == 1 ? kept[0] : add(AnyOf{std::move(kept)});
}

const Constraint* ConstraintPool::negated(const Constraint* part) {
  if (part == anything_ || part == nothing_) return part == anything_ ? nothing_ : anything_;
  if (const auto* typed = part->as<OfType>()) return add(OfType{kAnyType & ~typed->types});
  return add(Not{part});
}

const Constraint* ConstraintPool::unsupported(std::string_view keyword, std::string_view when) {
  const Error error = not_enforced(keyword, when);
  return add(Unsupported{error.cause(), error.remedy()});
}

Constraints ConstraintPool::distinct(const Constraints& parts, const Constraint* left_out) {
  budget_.spend(8 * parts.size());
  std::set<const Constraint*> seen = {left_out};
  Constraints kept;
  for (const Constraint* part : parts) {
    if (seen.insert(part).second) kept.push_back(part);
  }
  return kept;
}

Error not_enforced(std::string_view keyword, std::string_view when) {
  return Error(fmt::format(R"(the schema keyword "{}" is not supported{})", keyword, when), "remove it");
}

std::string quote(std::string_view text) {
  return Json(text.substr(0, 120)).dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::ignore);
}

}  // namespace tarn::grammar::schema

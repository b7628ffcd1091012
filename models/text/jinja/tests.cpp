#include "models/text/jinja/builtins.h"
#include "models/text/jinja/operators.h"
#include "models/text/jinja/print.h"

namespace tarn::jinja {
namespace {

bool leaves(const Value& value, const Value& divisor, int rest) {
  return equal(arithmetic(U"%", value, divisor), rest);
}

bool is_same(const Value& a, const Value& b) {
  if (a.is<Sequence>()) return a.get<Sequence>() == b.get<Sequence>();
  if (a.is<Entries>()) return a.get<Entries>() == b.get<Entries>();
  return !a.is<Undefined>() && a.describe() == b.describe() && equal(a, b);
}

const std::map<TextView, bool (*)(const Value&)> kProperties{
    {U"boolean", [](const Value& v) { return v.is<bool>(); }},
    {U"callable", [](const Value& v) { return v.is<Object>() || v.is<Undefined>(); }},
    {U"defined", [](const Value& v) { return !v.is<Undefined>(); }},
    {U"escaped", [](const Value& v) { return v.is<String>() && v.get<String>()->is_markup; }},
    {U"even", [](const Value& v) { return leaves(v, 2, 0); }},
    {U"false", [](const Value& v) { return v.is<bool>() && !v.is_true(); }},
    {U"filter", [](const Value& v) { return v.is<String>() && is_filter(v.text()); }},
    {U"float", [](const Value& v) { return v.is<double>(); }},
    {U"integer", [](const Value& v) { return v.is<int64_t>(); }},
    {U"iterable", [](const Value& v) { return v.is_iterable(); }},
    {U"lower", [](const Value& v) { return call_method(str(v), U"islower").is_true(); }},
    {U"mapping", [](const Value& v) { return v.is<Entries>(); }},
    {U"none", [](const Value& v) { return v.is<None>(); }},
    {U"number", [](const Value& v) { return v.is_number(); }},
    {U"odd", [](const Value& v) { return leaves(v, 2, 1); }},
    {U"sequence", [](const Value& v) { return v.is_indexed() || v.is<Entries>() || v.is<Undefined>(); }},
    {U"string", [](const Value& v) { return v.is<String>(); }},
    {U"true", [](const Value& v) { return v.is<bool>() && v.is_true(); }},
    {U"undefined", [](const Value& v) { return v.is<Undefined>(); }},
    {U"upper", [](const Value& v) { return call_method(str(v), U"isupper").is_true(); }},
};

const std::map<TextView, TextView> kComparisons{
    {U"==", U"=="},         {U"eq", U"=="},      {U"equalto", U"=="}, {U"!=", U"!="}, {U"ne", U"!="}, {U"<", U"<"},
    {U"lt", U"<"},          {U"lessthan", U"<"}, {U"<=", U"<="},      {U"le", U"<="}, {U">", U">"},   {U"gt", U">"},
    {U"greaterthan", U">"}, {U">=", U">="},      {U"ge", U">="},      {U"in", U"in"}};

bool passes(TextView name, const Value& subject, Arguments& arguments) {
  if (const auto property = kProperties.find(name); property != kProperties.end()) return property->second(subject);
  if (kComparisons.contains(name)) return compare(kComparisons.at(name), subject, arguments.take(U"other"));
  if (name == U"divisibleby") return leaves(subject, arguments.take(U"num"), 0);
  if (name == U"sameas") return is_same(subject, arguments.take(U"other"));
  throw Error(fmt::format("the test {} is not supported", quote(name)));
}

}  // namespace

bool apply_test(TextView name, const Value& subject, Arguments arguments) {
  const bool result = passes(name, subject, arguments);
  arguments.expect_no_more();
  return result;
}

}  // namespace tarn::jinja

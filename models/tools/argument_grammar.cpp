#include "models/tools/argument_grammar.h"

#include "core/strings.h"

namespace tarn::tools {
namespace {

constexpr size_t kShareOfRules = grammar::kMaxNodes / 2;
constexpr int kMaxLimitsReached = 2;  // since each takes long

// A tool that lists no parameters takes none, though JSON Schema would allow any.
OrderedJson schema_to_enforce(const Tool& tool) {
  constexpr auto kSayingNothing = std::to_array<std::string_view>({"type", "title", "description", "$schema"});
  for (const auto& [keyword, value] : tool.parameters.items()) {
    const bool lists_none = (keyword == "properties" || keyword == "required") && value.empty();
    if (!lists_none && !contains(kSayingNothing, keyword)) return tool.parameters;
  }
  return {{"type", "object"}, {"maxProperties", 0}};
}

}  // namespace

grammar::Rule ArgumentCompiler::compile(const Tool& tool) {
  if (tool.is_strict) {
    return at_place(tool.place, [&] {
      return grammar::json_schema(grammar_, schema_to_enforce(tool), options(/*is_strict=*/true, &strict_budget_));
    });
  }
  if (const std::optional<grammar::Rule> rule = try_to_compile(tool)) return *rule;
  if (!any_object_) any_object_ = grammar::json_schema(grammar_, true, options(/*is_strict=*/false, nullptr));
  return *any_object_;
}

std::optional<grammar::Rule> ArgumentCompiler::try_to_compile(const Tool& tool) {
  const size_t first = grammar_.size();
  if (first >= kShareOfRules || discarded_rules_ >= grammar::kMaxNodes || limits_reached_ >= kMaxLimitsReached)
    return {};
  try {
    const grammar::Rule rule =
        grammar::json_schema(grammar_, schema_to_enforce(tool), options(/*is_strict=*/false, &lenient_budget_));
    if (grammar_.size() < kShareOfRules) return rule;
    ++limits_reached_;
  } catch (const Error& error) {
    limits_reached_ += dynamic_cast<const grammar::LimitError*>(&error) == nullptr ? 0 : 1;
  }
  discarded_rules_ += grammar_.size() - first;
  grammar_.truncate(static_cast<grammar::Rule>(first));
  return {};
}

grammar::SchemaOptions ArgumentCompiler::options(bool is_strict, grammar::CompileBudget* budget) const {
  return {.notation = notation_, .is_lenient = !is_strict, .any_order = true, .budget = budget};
}

}  // namespace tarn::tools

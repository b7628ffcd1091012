#pragma once

#include <array>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/ordered_json.h"
#include "models/grammar/limits.h"

// Reasoning about JSON Schemas themselves, before any becomes a grammar.
namespace tarn::grammar {

using Schema = OrderedJson;

// `when` is empty, or says in what case, as in " beside enum".
Error not_enforced(std::string_view keyword, std::string_view when = "");
Error malformed(std::string_view keyword, std::string_view wanted);

// As an object without annotations, with `const` as an enum and `type` as a list. Throws for a keyword that tarn does
// not enforce.
Schema normalized(const Schema& schema);

// Without the keywords that tarn does not know.
Schema without_unknown_keywords(const Schema& schema);

// How much of a schema is kept.
enum class Kept { kCommonKeywords, kStructure, kType, kNothing };
inline constexpr std::array kEverLooser = {Kept::kCommonKeywords, Kept::kStructure, Kept::kType, Kept::kNothing};

// A schema that asks less and is easier to enforce.
Schema loosened(Schema schema, Kept what);

// Only within this document.
const Schema& resolve(const Schema& root, const Schema& reference);

// A schema for the values that satisfy both of these normalized ones. Throws if there is no simple one.
Schema intersect(Schema a, const Schema& b);

// Whether each branch lists values that no other does, for itself or for a required property. Unlike excludes() on each
// pair, this takes linear time.
bool are_tagged(const Schema& root, const Schema& branches, const Schema& required, Effort& effort);

// Whether it is plain that `b` forbids each value of `a` that has the `required` properties.
bool excludes(const Schema& root, const Schema& a, const Schema& b, Schema required, Effort& effort, int depth = 0);

// The types that a normalized schema allows, or those that its keywords apply to, or else all.
std::vector<std::string> types_of(const Schema& normal);

// The values of a normalized schema that lists them, or that allows only booleans and null.
std::optional<Schema> values_of(const Schema& normal);

}  // namespace tarn::grammar

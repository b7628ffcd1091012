#pragma once

#include <optional>

#include "core/ordered_json.h"
#include "models/grammar/grammar.h"
#include "models/grammar/json/notation.h"
#include "models/grammar/limits.h"

namespace tarn::grammar {

struct SchemaOptions {
  std::optional<Notation> notation = {};  // for an object; without one it is any JSON value
  bool is_lenient = false;                // what cannot be enforced is left unconstrained
  bool any_order = false;                 // for the properties of an object that has few
  CompileBudget* budget = nullptr;        // where several schemas share one
};

// JSON texts that satisfy a schema. Not all of them: properties come in the schema's order, and only those that it
// names, if it names any. A part that cannot be enforced is left out, with a warning in the log. Throws if that leaves
// no value, and for a malformed keyword.
Rule json_schema(Grammar& grammar, const OrderedJson& schema, const SchemaOptions& options = {});

}  // namespace tarn::grammar

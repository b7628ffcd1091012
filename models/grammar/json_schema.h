#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "models/grammar/grammar.h"
#include "models/grammar/notation.h"

namespace tarn::grammar {

struct SchemaOptions {
  std::optional<Notation> notation = {};  // for an object; without one it is any JSON value
  bool is_lenient = false;                // what cannot be enforced is left unconstrained
  bool any_order = false;                 // for the properties of an object that has few
};

// JSON texts that satisfy a schema. Not all of them: properties come in the schema's order, and only those that it
// names, if it names any. Throws if no value satisfies it, and for a keyword that would not be enforced.
Rule json_schema(Grammar& grammar, const nlohmann::ordered_json& schema, const SchemaOptions& options = {});

// The same for a part of a schema, whose references lead into the whole.
Rule json_schema_part(Grammar& grammar, const nlohmann::ordered_json& whole, const nlohmann::ordered_json& part,
                      const SchemaOptions& options);

}  // namespace tarn::grammar

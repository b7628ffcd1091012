#pragma once

#include <map>
#include <unordered_map>

#include "models/grammar/schema/constraint.h"

namespace tarn::grammar::schema {

enum class Draft { k3, k4, k6, k7, k2019, k2020 };

// The JSON of a schema: which draft each part follows, and where its references lead.
class Document {
 public:
  Document(const Json& root, CompileBudget& budget);

  // The latest, unless a $schema names another.
  Draft draft_of(const Json& schema) const { return scope_of(schema).draft; }

  // What the $ref in `schema` names. Null unless that is in this document: nothing is ever fetched.
  const Json* resolve(const Json& schema, std::string_view reference) const;

 private:
  struct Scope {
    const Json* resource;  // the nearest schema with a URI of its own
    std::string_view uri;
    Draft draft;
  };

  void index(const Json& schema, Scope scope, int depth);
  Scope entered(const Json& schema, Scope scope);
  Scope scope_of(const Json& schema) const;
  const Json* find(const Json& resource, const std::string& fragment) const;

  const Json& root_;
  CompileBudget& budget_;
  std::unordered_map<const Json*, Scope> scopes_;
  std::map<std::string, const Json*> resources_;
  std::map<std::pair<const Json*, std::string>, const Json*> anchors_;
};

}  // namespace tarn::grammar::schema

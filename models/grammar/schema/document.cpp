#include "models/grammar/schema/document.h"

#include <array>
#include <charconv>
#include <filesystem>

#include "core/strings.h"

namespace tarn::grammar::schema {
namespace {

// The keywords whose values are data, and those whose values are schemas by name.
constexpr auto kHoldingData = std::to_array<std::string_view>({"enum", "const", "default", "example", "examples"});
constexpr auto kHoldingNames = std::to_array<std::string_view>(
    {"properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"});

std::string_view text_at(const Json& schema, const char* keyword) {
  const auto found = schema.find(keyword);
  return found != schema.end() && found->is_string() ? found->get_ref<const std::string&>() : std::string_view();
}

// A URI without its fragment, and the fragment.
std::pair<std::string_view, std::string_view> split_fragment(std::string_view uri) {
  const size_t hash = uri.find('#');
  return {uri.substr(0, hash), hash == std::string_view::npos ? "" : uri.substr(hash + 1)};
}

std::optional<Draft> draft_named(std::string_view uri) {
  constexpr auto kDrafts = std::to_array<std::string_view>(
      {"http://json-schema.org/draft-03/schema", "http://json-schema.org/draft-04/schema",
       "http://json-schema.org/draft-06/schema", "http://json-schema.org/draft-07/schema",
       "https://json-schema.org/draft/2019-09/schema", "https://json-schema.org/draft/2020-12/schema"});
  const auto* found = std::ranges::find(kDrafts, split_fragment(uri).first);
  return found == kDrafts.end() ? std::nullopt : std::optional(static_cast<Draft>(found - kDrafts.begin()));
}

// RFC 3986, for the references that schemas have: absolute ones, and paths.
std::string absolute_uri(std::string_view base, std::string_view reference) {
  if (reference.find(':') < reference.find('/')) return std::string(reference);
  const size_t host = base.find("://");
  const size_t path = host == std::string_view::npos ? 0 : std::min(base.find('/', host + 3), base.size());
  std::filesystem::path joined = path == base.size() && path > 0 ? "/" : base.substr(path);
  return std::string(base.substr(0, path)) + joined.replace_filename(reference).lexically_normal().string();
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const char* digits = text.data() + at + 1;
    const bool is_escape =
        text[at] == '%' && at + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return decoded;
}

const Json* child_of(const Json& parent, const std::string& name) {
  if (!parent.is_array()) return parent.contains(name) ? &parent[name] : nullptr;
  const size_t position = number_in<size_t>(name).value_or(parent.size());
  return position < parent.size() ? &parent[position] : nullptr;
}

}  // namespace

Document::Document(const Json& root, CompileBudget& budget) : root_(root), budget_(budget) {
  index(root, {&root, "", Draft::k2020}, 0);
}

const Json* Document::resolve(const Json& schema, std::string_view reference) const {
  const Scope scope = scope_of(schema);
  const auto [uri, encoded] = split_fragment(reference);
  const std::string fragment = percent_decoded(encoded);
  if (uri.empty()) {
    // Generators give each part an id, and still mean the whole document by "#".
    const Json* found = find(*scope.resource, fragment);
    return found != nullptr ? found : find(root_, fragment);
  }
  budget_.spend(scope.uri.size());
  const auto resource = resources_.find(absolute_uri(scope.uri, uri));
  return resource == resources_.end() ? nullptr : find(*resource->second, fragment);
}

void Document::index(const Json& schema, Scope scope, int depth) {
  if (depth > kMaxSchemaDepth) throw too_deep();
  if (schema.is_array()) {
    for (const Json& element : schema) index(element, scope, depth + 1);
  }
  if (!schema.is_object()) return;
  scope = scopes_[&schema] = entered(schema, scope);
  for (const auto& [keyword, value] : schema.items()) {
    if (contains(kHoldingNames, keyword) && value.is_object()) {
      for (const Json& named : value) index(named, scope, depth + 1);
    } else if (!contains(kHoldingData, keyword)) {
      index(value, scope, depth + 1);
    }
  }
}

Document::Scope Document::entered(const Json& schema, Scope scope) {
  scope.draft = draft_named(text_at(schema, "$schema")).value_or(scope.draft);
  if (scope.draft <= Draft::k7 && schema.contains("$ref") && &schema != &root_) return scope;
  const auto [uri, fragment] = split_fragment(text_at(schema, scope.draft <= Draft::k4 ? "id" : "$id"));
  if (!uri.empty()) {
    budget_.spend(scope.uri.size());
    scope.uri = resources_.emplace(absolute_uri(scope.uri, uri), &schema).first->first;
    scope.resource = &schema;
  }
  for (const std::string_view anchor : {fragment, text_at(schema, "$anchor"), text_at(schema, "$dynamicAnchor")}) {
    if (!anchor.empty()) anchors_.emplace(std::pair(scope.resource, std::string(anchor)), &schema);
  }
  return scope;
}

Document::Scope Document::scope_of(const Json& schema) const {
  const auto found = scopes_.find(&schema);
  return found != scopes_.end() ? found->second : scopes_.at(&root_);
}

const Json* Document::find(const Json& resource, const std::string& fragment) const {
  if (fragment.empty()) return &resource;
  if (fragment[0] != '/') {
    const auto anchor = anchors_.find({&resource, fragment});
    return anchor == anchors_.end() ? nullptr : anchor->second;
  }
  const Json* found = &resource;
  for (const std::string_view step : split(std::string_view(fragment).substr(1), '/')) {
    if (found != nullptr) found = child_of(*found, replace_all(replace_all(step, "~1", "/"), "~0", "~"));
  }
  return found;
}

}  // namespace tarn::grammar::schema

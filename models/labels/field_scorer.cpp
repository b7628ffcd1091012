#include "models/labels/field_scorer.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/portable_math.h"
#include "core/strings.h"

namespace tarn {

FieldScorer::FieldScorer(std::string_view schema, grammar::GrammarMatcher constraint, ReasoningParser parser)
    : constraint_(std::move(constraint)), parser_(std::move(parser)) {
  for (const SchemaField& field : top_level_fields(schema)) {
    if (field.has_confidence) fields_.emplace(nlohmann::json(field.name).dump(), field);
  }
}

void FieldScorer::add(Token token, const Distribution& distribution) {
  if (confidences_.size() == fields_.size()) return;
  const std::string_view bytes = constraint_.spelling(token);
  if (parser_) {
    find_object(bytes);
  } else if (scanner_) {
    weigh_paths(token, distribution);
    scan(bytes);
  }
  constraint_.accept(token);
}

void FieldScorer::find_object(std::string_view bytes) {
  const std::string answer = parser_->push(bytes).answer;
  if (trim(answer).empty()) return;
  parser_.reset();
  if (!trim(answer).starts_with('{')) return;
  scanner_.emplace();
  scan(bytes.substr(std::min(bytes.find('{'), bytes.size())));
}

void FieldScorer::scan(std::string_view bytes) {
  for (const char byte : bytes) {
    scanner_->push(byte);
    if (scanner_->place() == MemberScanner::Place::kAfterValue) end_member();
  }
}

// Nothing unless these bytes reach past the name of a property that is scored.
std::optional<FieldScorer::Path> FieldScorer::path_after(std::string_view bytes) const {
  using enum MemberScanner::Place;
  const bool is_past_name = scanner_->place() == kBeforeValue || scanner_->place() == kInValue;
  if (!is_past_name && !contains(bytes, ':')) return {};  // where any name may come, this passes over most tokens
  MemberScanner ahead = *scanner_;
  for (const char byte : bytes) {
    ahead.push(byte);
    if (ahead.place() == kAfterValue) break;
  }
  if (!fields_.contains(ahead.name())) return {};
  return Path{ahead.name(), ahead.value() + (ahead.place() == kAfterValue ? "\n" : "")};
}

void FieldScorer::weigh_paths(Token chosen, const Distribution& distribution) {
  if (scanner_->place() == MemberScanner::Place::kInValue && !fields_.contains(scanner_->name())) return;
  std::vector<Token> allowed = constraint_.allowed_tokens();
  std::erase_if(allowed, [&](Token token) { return token >= distribution.size(); });
  std::vector<std::pair<Token, Path>> begun;
  for (const Token token : allowed) {
    if (std::optional<Path> path = path_after(constraint_.spelling(token))) begun.emplace_back(token, std::move(*path));
  }
  if (begun.empty() && paths_.empty()) return;

  double largest = -INFINITY;
  for (const Token token : allowed) largest = std::max(largest, distribution.logprob(token));
  const auto weight_of = [&](Token token) { return portable::exp(distribution.logprob(token) - largest); };
  double total = 0;
  for (const Token token : allowed) total += weight_of(token);
  for (const auto& [token, path] : begun) paths_[path] += own_probability_ * weight_of(token) / total;

  const auto own = std::ranges::find(begun, chosen, &std::pair<Token, Path>::first);
  if (own == begun.end()) {
    own_probability_ *= weight_of(chosen) / total;
  } else if (!own->second.second.ends_with('\n')) {
    own_probability_ = paths_.extract(own->second).mapped();  // to be divided among the next position's paths
  }
}

void FieldScorer::end_member() {
  if (const auto found = fields_.find(scanner_->name()); found != fields_.end())
    confidences_.emplace_back(found->second.name, confidence_in(scanner_->value() + "\n", found->second));
  paths_.clear();
  own_probability_ = 1;
}

double FieldScorer::confidence_in(const std::string& value, const SchemaField& field) const {
  // By the number of bytes that they have in common with the value: the paths that then end, and those that differ.
  std::vector<double> ending(value.size() + 1);
  std::vector<double> differing(value.size() + 1);
  for (const auto& [path, probability] : paths_) {
    if (path.first != scanner_->name()) continue;
    std::string text = path.second;
    if (field.values.contains(text + '"')) text += '"';
    if (field.values.contains(text)) text += '\n';
    const Index common = common_prefix(text, value);
    (common == std::ssize(text) ? ending : differing)[common] += probability;
  }
  double confidence = 1;
  double agreeing = 0;
  for (Index byte = std::ssize(value) - 1; byte >= 0; --byte) {
    agreeing += ending[byte + 1] + differing[byte + 1];
    if (differing[byte] > 0) confidence *= agreeing / (agreeing + differing[byte]);
  }
  return confidence;
}

}  // namespace tarn

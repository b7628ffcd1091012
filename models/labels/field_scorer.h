#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/grammar/matcher.h"
#include "models/labels/member_scanner.h"
#include "models/labels/schema_fields.h"
#include "models/runtime/sampler.h"
#include "models/text/chat/reasoning_parser.h"

namespace tarn {

// Finds the confidence in the enum and boolean properties of an answer under a schema, from the logits that the answer
// was sampled from.
//
// It estimates the chance that sampling under the grammar at temperature 1 writes the same value. At each position,
// every other token that the grammar allows begins a path of which only the start is known:
// - One with the same text as the answer has after some token, white space aside, goes on as the answer does.
// - One that spells a whole value is that value.
// - Any other counts only for the bytes that it reaches. The confidence is the product, over the value's bytes, of the
//   share of paths that agree on each, as in a Kaplan-Meier estimate.
class FieldScorer {
 public:
  // `constraint` and `parser` are as those of the answer, at its start.
  FieldScorer(std::string_view schema, grammar::GrammarMatcher constraint, ReasoningParser parser);

  // For each token but an end token.
  void add(Token token, const Distribution& distribution);

  // Of the properties whose values have ended, in the answer's order.
  const std::vector<std::pair<std::string, double>>& confidences() const { return confidences_; }

 private:
  // A member's name and the start of its value, with a line feed after a whole one.
  using Path = std::pair<std::string, std::string>;

  void find_object(std::string_view bytes);
  void scan(std::string_view bytes);
  std::optional<Path> path_after(std::string_view bytes) const;
  void weigh_paths(Token chosen, const Distribution& distribution);
  void end_member();
  double confidence_in(const std::string& value, const SchemaField& field) const;

  std::map<std::string, SchemaField> fields_;  // by their names as JSON writes them
  grammar::GrammarMatcher constraint_;
  std::optional<ReasoningParser> parser_;  // until the answer begins
  std::optional<MemberScanner> scanner_;   // from then on, if it is an object
  std::map<Path, double> paths_;           // that have left the answer within this member, and their probabilities
  double own_probability_ = 1;             // of the answer's tokens, since the first of those left it
  std::vector<std::pair<std::string, double>> confidences_;
};

}  // namespace tarn

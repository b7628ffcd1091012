#pragma once

#include "app/commands/batch/output/outcome.h"
#include "models/labels/schema_fields.h"

namespace tarn::batch {

// How often each label came, or each value of a schema's enum and boolean fields.
class LabelCounts {
 public:
  LabelCounts(std::span<const std::string> labels, std::span<const SchemaField> fields);

  bool empty() const { return labels_.empty() && fields_.empty(); }
  void add(const Outcome& outcome);

  // With a warning where one value is all that came, since that is what a poor prompt or too small a model gives.
  void log() const;
  void add_to(OrderedJson& summary) const;

 private:
  using Counts = std::vector<std::pair<std::string, Index>>;

  Counts labels_;
  std::vector<std::pair<std::string, Counts>> fields_;
};

}  // namespace tarn::batch

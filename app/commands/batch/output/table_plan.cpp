#include "app/commands/batch/output/table_plan.h"

namespace tarn::batch {
namespace {

std::vector<std::string> texts_in(const Json& list) {
  std::vector<std::string> texts;
  for (const Json& item : list) {
    if (item.is_string()) texts.push_back(item);
  }
  return texts;
}

}  // namespace

OrderedJson TablePlan::to_json() const {
  OrderedJson object = OrderedJson::object();
  if (!reads.empty()) object["reads"] = reads;
  if (!encoding.empty()) object["encoding"] = encoding;
  if (has_labels) object["labels"] = true;
  if (has_schema) object["fields"] = fields;
  if (!scored.empty()) object["scored"] = scored;
  return object;
}

TablePlan TablePlan::from_json(const Json& object) {
  return {.reads = texts_in(member(object, "reads")),
          .encoding = text_member(object, "encoding"),
          .has_labels = member(object, "labels") == true,
          .has_schema = object.contains("fields"),
          .fields = texts_in(member(object, "fields")),
          .scored = texts_in(member(object, "scored"))};
}

}  // namespace tarn::batch

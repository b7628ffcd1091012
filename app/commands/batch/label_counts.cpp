#include "app/commands/batch/label_counts.h"

#include "core/log.h"

namespace tarn::batch {
namespace {

using LabelCount = std::pair<std::string, Index>;

constexpr Index kEnoughToSuspect = 10;
constexpr size_t kMaxCountsLogged = 20;

std::string label_of(const OrderedJson& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

void count_label(std::vector<LabelCount>& counts, const std::string& label) {
  const auto found = std::ranges::find(counts, label, &LabelCount::first);
  if (found != counts.end()) ++found->second;
}

void log_counts(std::string_view name, std::vector<LabelCount> counts) {
  std::ranges::stable_sort(counts, std::greater(), &LabelCount::second);
  const std::span shown = std::span(counts).first(std::min(counts.size(), kMaxCountsLogged));
  const auto text = [](const LabelCount& count) { return fmt::format("{} {}", count.first, count.second); };
  log::info("{}: {}{}", name, list_names(shown, text), shown.size() < counts.size() ? ", and rarer ones" : "");
  if (counts.size() > 1 && counts[0].second >= kEnoughToSuspect && counts[1].second == 0) {
    log::warn("{}: every row got '{}'; if that is wrong, describe the labels in the prompt, or try a larger model",
              name, counts[0].first);
  }
}

OrderedJson counts_json(const std::vector<LabelCount>& counts) {
  OrderedJson object = OrderedJson::object();
  for (const auto& [label, count] : counts) object[label] = count;
  return object;
}

}  // namespace

LabelCounts::LabelCounts(std::span<const std::string> labels, std::span<const SchemaField> fields) {
  for (const std::string& label : labels) labels_.emplace_back(label, 0);
  for (const SchemaField& field : fields) {
    if (!field.has_confidence) continue;
    Counts& counts = fields_.emplace_back(field.name, Counts()).second;
    for (const std::string& value : field.values) counts.emplace_back(label_of(parse_user_json(value)), 0);
  }
}

void LabelCounts::add(const Outcome& outcome) {
  if (!outcome.error) count_label(labels_, outcome.answer);
  const std::optional<OrderedJson> value = fields_.empty() ? std::nullopt : outcome.value();
  if (!value) return;
  for (auto& [name, counts] : fields_) {
    if (value->contains(name)) count_label(counts, label_of(member(*value, name)));
  }
}

void LabelCounts::log() const {
  if (!labels_.empty()) log_counts("labels", labels_);
  for (const auto& [name, counts] : fields_) log_counts(name, counts);
}

void LabelCounts::add_to(OrderedJson& summary) const {
  if (!labels_.empty()) summary["counts"] = counts_json(labels_);
  for (const auto& [name, counts] : fields_) summary["field_counts"][name] = counts_json(counts);
}

}  // namespace tarn::batch

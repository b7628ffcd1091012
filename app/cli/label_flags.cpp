#include "app/cli/label_flags.h"

#include <set>

#include "core/utf8.h"

namespace tarn::cli {
namespace {

// "\," is a comma within a label, and "\\" a backslash. Any other backslash stands for itself.
std::vector<std::string> split_labels(std::string_view text) {
  std::vector<std::string> labels(1);
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == ',') {
      labels.emplace_back();
      continue;
    }
    if (text.substr(i, 2) == R"(\,)" || text.substr(i, 2) == R"(\\)") ++i;
    labels.back() += text[i];
  }
  for (std::string& label : labels) label = std::string(trim(label));
  return labels;
}

std::vector<std::string> parse_labels(const std::string& text) {
  if (valid_utf8_prefix(text) < text.size()) throw UsageError("the labels are not text in UTF-8", "convert them");
  std::vector<std::string> labels = split_labels(text);
  if (labels.size() < 2)
    throw UsageError("there is nothing to choose from", "give two labels or more, with commas between them");
  std::set<std::string_view> seen;
  for (const std::string& label : labels) {
    if (label.empty()) throw UsageError("a label is empty", R"(remove a comma, or write \, for one within a label)");
    if (!seen.insert(label).second) throw UsageError(fmt::format("'{}' comes twice", label), "give each label once");
  }
  return labels;
}

}  // namespace

void LabelFlags::define(const Flags& flags) {
  const Flags group = flags.under("Labels");
  group.option("--choices", "A,B,C", options.labels, Parser<std::vector<std::string>>(parse_labels),
               R"(Answer with the likeliest of these labels, and its confidence (\, is a comma within one))");
  group.flag("--schema-in-prompt", options.shows_schema, "Add the schema, with its descriptions, to the prompt");
  flags.exclude("--choices", {"--json-schema", "--schema-in-prompt"});
  flags.exclude("--raw", {"--schema-in-prompt"});
}

void LabelFlags::require_schema(const Settings& settings) const {
  if (options.shows_schema && !settings.json_schema)
    throw UsageError("--schema-in-prompt needs a schema", "give one with -j");
}

}  // namespace tarn::cli

#include "models/tools/argument_types.h"

#include <set>

#include "core/strings.h"

#include "models/grammar/schema/document.h"
#include "models/io/common/json_file.h"
#include "models/tools/argument_grammar.h"

namespace tarn::tools {
namespace {

using grammar::Automaton;

constexpr std::string_view kStartsOfNonStrings = "{[-0123456789tfn";
constexpr size_t kMaxReadings = 256;

bool has_plain_types(const Tool& tool) {
  const OrderedJson& properties = member(tool.parameters, "properties");
  const auto has_one_type = [](const OrderedJson& schema) { return member(schema, "type").is_string(); };
  return !properties.empty() && std::ranges::all_of(properties, has_one_type) &&
         std::ranges::all_of(member(tool.parameters, "required"), [&](const OrderedJson& name) {
           return name.is_string() && properties.contains(name.get<std::string>());
         });
}

// The first schema that is given for a property, also by way of references and combinations.
const OrderedJson* find_property(const grammar::schema::Document& document, const OrderedJson& schema,
                                 const std::string& name, int& steps) {
  if (member(schema, "properties").contains(name)) return &schema["properties"][name];
  if (--steps < 0) return nullptr;
  if (const OrderedJson& reference = member(schema, "$ref"); reference.is_string()) {
    const OrderedJson* target = document.resolve(schema, reference.get_ref<const std::string&>());
    return target == nullptr ? nullptr : find_property(document, *target, name, steps);
  }
  for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
    for (const OrderedJson& branch : member(schema, keyword)) {
      if (const OrderedJson* found = find_property(document, branch, name, steps)) return found;
    }
  }
  return member(schema, "additionalProperties").is_object() ? &schema["additionalProperties"] : nullptr;
}

// This decides where the grammar does not, as for a part of the schema that is not enforced.
bool is_declared_a_string(const Tool& tool, const std::string& key) {
  int steps = 100;
  try {
    grammar::CompileBudget budget;
    const grammar::schema::Document document(tool.parameters, budget);
    const OrderedJson* found =
        find_property(document, tool.parameters, OrderedJson::parse(key).get<std::string>(), steps);
    return found != nullptr && member(*found, "type") == "string";
  } catch (const grammar::LimitError&) {
    return false;
  }
}

bool is_json_but_no_string(std::string_view text) {
  return text.find_first_of(kStartsOfNonStrings) == 0 && trim_right(text) == text && !contains(text, '\0') &&
         OrderedJson::accept(text);
}

}  // namespace

std::shared_ptr<Automaton> json_arguments(const ToolSet& tools) {
  if (tools.format->arguments.after_value.empty()) return nullptr;
  grammar::Grammar rules;
  ArgumentCompiler compiler(rules, {.after_source_value = tools.format->arguments.after_value});
  std::vector<grammar::Rule> calls;
  for (const Tool& tool : tools.tools) {
    if (!has_plain_types(tool)) calls.push_back(rules.sequence({rules.literal(tool.name), compiler.compile(tool)}));
  }
  if (calls.empty()) return nullptr;
  const grammar::Rule root = rules.choice(std::move(calls));
  rules.mark_possible();
  return std::make_shared<Automaton>(std::move(rules), root);
}

ArgumentTypes::ArgumentTypes(Automaton* arguments, const Tool& tool)
    : automaton_(arguments),
      tool_(&tool),
      readings_{{arguments != nullptr ? Automaton::kStart : Automaton::kDead, ""}} {
  extend(readings_[0], tool.name);
  readings_[0].json.clear();
}

bool ArgumentTypes::needs_string(const std::string& key) const {
  if (readings_[0].state == Automaton::kDead) return is_declared_a_string(*tool_, key);
  return std::ranges::none_of(readings_, [&](const Reading& reading) {
    return std::ranges::any_of(kStartsOfNonStrings,
                               [&](char byte) { return automaton_->next(reading.state, byte) != Automaton::kDead; });
  });
}

// Byte by byte, so that the reading that stays does not depend on the split into tokens.
void ArgumentTypes::add_json(std::string_view json) {
  for (const char& byte : json) {
    for (Reading& reading : readings_) extend(reading, {&byte, 1});
    if (readings_.size() > 1) prune();
  }
}

void ArgumentTypes::add_bare_value(const std::string& key, const std::string& value) {
  std::vector<std::string> spellings = {OrderedJson(value).dump()};
  if (const std::string_view word = json_word(value); is_json_but_no_string(word))
    spellings.emplace(is_declared_a_string(*tool_, key) ? spellings.end() : spellings.begin(), word);
  for (const Reading& reading : std::exchange(readings_, {})) {
    for (const std::string& spelling : spellings) extend(readings_.emplace_back(reading), spelling);
  }
  prune();
}

std::string ArgumentTypes::take(bool is_last) {
  return is_last || readings_.size() == 1 ? std::exchange(readings_[0].json, {}) : "";
}

void ArgumentTypes::extend(Reading& reading, std::string_view json) const {
  reading.json += json;
  for (const char byte : json) {
    if (reading.state != Automaton::kDead) reading.state = automaton_->next(reading.state, byte);
  }
}

// Readings in the same state have the same future, so the preferred one stands for them all.
void ArgumentTypes::prune() {
  std::set<Automaton::State> seen = {Automaton::kDead};
  std::vector<Reading> kept;
  for (Reading& reading : readings_) {
    if (kept.size() < kMaxReadings && seen.insert(reading.state).second) kept.push_back(std::move(reading));
  }
  if (kept.empty()) kept.push_back(std::move(readings_[0]));
  readings_ = std::move(kept);
}

std::string_view json_word(std::string_view word) {
  return word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
}

}  // namespace tarn::tools

#pragma once

#include <memory>

#include "models/grammar/automaton.h"
#include "models/tools/tool_set.h"

// Where values have no quotes, 7 may be a number or a string. Only the schema can tell, and in a union only together
// with the other values. So each way to read the call is followed through the schema's grammar for JSON.
namespace tarn::tools {

// Matches a tool's name and then its arguments as JSON. It leaves out each tool whose parameters all have one type, and
// is null if that leaves none. Matching changes it, so only one thread at a time may use it.
std::shared_ptr<grammar::Automaton> json_arguments(const ToolSet& tools);

// The ways to read one call's arguments so far as JSON that its schema allows.
class ArgumentTypes {
 public:
  // `arguments` is from json_arguments(). Both must outlive it.
  ArgumentTypes(grammar::Automaton* arguments, const Tool& tool);

  // Whether the value that comes next can only be a string. `key` is JSON.
  bool needs_string(const std::string& key) const;

  void add_json(std::string_view json);
  void add_bare_value(const std::string& key, const std::string& value);

  // Removes the JSON that is certain.
  std::string take(bool is_last);

 private:
  struct Reading {
    grammar::Automaton::State state;
    std::string json;
  };

  void extend(Reading& reading, std::string_view json) const;
  void prune();

  grammar::Automaton* automaton_;
  const Tool* tool_;
  std::vector<Reading> readings_;  // the preferred one first; if the grammar allows none, one stays
};

// JSON's word for Python's True, False or None, and any other word as it is.
std::string_view json_word(std::string_view word);

}  // namespace tarn::tools

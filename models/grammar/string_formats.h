#pragma once

#include <string>
#include <string_view>

namespace tarn::grammar {

// A value of JSON Schema's `format`, as two regular expressions that take only valid texts.
struct StringFormat {
  std::string usual;        // the spellings that most programs read, of a bounded length where that is natural
  std::string wide;         // nearly all, for a text that is given or that has a pattern too
  bool is_standard = true;  // the others forbid no text, but a program that names one expects it
};

// Null for a format that says nothing about the text, such as `password`, or that is unknown.
const StringFormat* find_string_format(std::string_view name);

}  // namespace tarn::grammar

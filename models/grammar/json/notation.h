#pragma once

#include <string_view>

namespace tarn::grammar {

// How an object is written. The defaults are JSON; some models write the arguments of a tool call otherwise.
struct Notation {
  enum class BareKeys { kNone, kOutermost, kAll };

  // The punctuation of the outermost object. Those within it have JSON's.
  std::string_view opens = "{";
  std::string_view before_key = {};
  std::string_view after_key = ":";
  std::string_view after_value = {};  // where there is one, a string before it has neither quotes nor escapes
  std::string_view separator = ",";
  std::string_view closes = "}";

  BareKeys bare_keys = BareKeys::kNone;  // those without quotes
  std::string_view raw_quote = {};       // where there is one, strings stand between two of it, and have no escapes
  bool has_single_quotes = false;        // as well as double ones
  bool has_python_words = false;         // True, False and None, as well as JSON's

  // For JSON that is translated from another notation: that one's after_value, so that both enforce the same patterns.
  std::string_view after_source_value = {};

  bool has_bare_keys(bool is_outermost) const {
    return bare_keys == BareKeys::kAll || (bare_keys == BareKeys::kOutermost && is_outermost);
  }
};

}  // namespace tarn::grammar

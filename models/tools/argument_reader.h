#pragma once

#include "models/tools/argument_types.h"

namespace tarn::tools {

// Turns one call's arguments, in any notation, into JSON as they come.
class ArgumentReader {
 public:
  // The notation must outlive it.
  ArgumentReader(const grammar::Notation& notation, ArgumentTypes types)
      : notation_(&notation), types_(std::move(types)) {}

  // Removes what is certain from `text`, which is valid UTF-8, and appends it to `json`. With kYes the arguments have
  // ended, and with kNo they are malformed.
  Match read(std::string_view& text, std::string& json);

 private:
  enum class Next { kOpening, kFirst, kMember, kKey, kAfterKey, kValue, kString, kBareValue, kAfterValue, kNothing };

  Match step(std::string_view& text, std::string& json);
  Match read_separator_or_end(std::string_view& text, std::string& json);
  Match read_key(std::string_view& text);
  Match read_value(std::string_view& text, std::string& json);
  Match open_string(std::string_view& text);
  Match read_string(std::string_view& text, std::string& json);
  Match read_bare_value(std::string_view& text);
  Match go_on_to(Next next, Match match);

  bool is_outermost() const { return brackets_.size() == 1; }
  bool has_bare_value() const { return is_outermost() && !notation_->after_value.empty(); }
  std::string_view after_key() const { return is_outermost() ? notation_->after_key : ":"; }

  const grammar::Notation* notation_;
  ArgumentTypes types_;
  Next next_ = Next::kOpening;
  std::string brackets_;    // those that will close what is open
  std::string key_;         // as JSON
  std::string bare_value_;  // whose type will be known at its end
  std::string_view quote_;  // that will end the string
  bool is_in_key_ = false;
};

}  // namespace tarn::tools

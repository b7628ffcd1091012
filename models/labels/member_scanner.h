#pragma once

#include <string>

#include "core/basics.h"

namespace tarn {

// Follows the text of a valid JSON object byte by byte, from its opening brace, and tells which top-level member it is
// in. It is small, so that a copy can try what might come next.
class MemberScanner {
 public:
  enum class Place {
    kBeforeName,
    kInName,
    kBeforeValue,
    kInValue,
    kAfterValue,  // a byte has come that is no part of it
  };

  void push(char byte);

  Place place() const { return place_; }
  // As it is written, with its quotes.
  const std::string& name() const { return name_; }
  // So far, without the white space outside its strings.
  const std::string& value() const { return value_; }

 private:
  void push_to_value(char byte);
  bool push_to_string(char byte);

  Place place_ = Place::kBeforeName;
  std::string name_;
  std::string value_;
  Index depth_ = 0;  // of brackets, within the value
  bool is_in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace tarn

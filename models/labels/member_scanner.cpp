#include "models/labels/member_scanner.h"

#include "core/strings.h"

namespace tarn {

void MemberScanner::push(char byte) {
  switch (place_) {
    case Place::kBeforeName:
    case Place::kAfterValue:
      place_ = byte == '"' ? Place::kInName : Place::kBeforeName;
      name_.assign(byte == '"' ? 1 : 0, byte);
      value_.clear();
      break;
    case Place::kInName:
      name_ += byte;
      if (!push_to_string(byte)) place_ = Place::kBeforeValue;
      break;
    case Place::kBeforeValue:
      if (byte == ':' || contains(kWhiteSpace, byte)) break;
      place_ = Place::kInValue;
      [[fallthrough]];
    case Place::kInValue: push_to_value(byte);
  }
}

void MemberScanner::push_to_value(char byte) {
  if (is_in_string_) {
    value_ += byte;
    is_in_string_ = push_to_string(byte);
    return;
  }
  const bool is_space = contains(kWhiteSpace, byte);
  if (depth_ == 0 && (is_space || byte == ',' || byte == '}')) {
    place_ = Place::kAfterValue;
  } else if (!is_space) {
    value_ += byte;
    is_in_string_ = byte == '"';
    if (byte == '{' || byte == '[') ++depth_;
    if (byte == '}' || byte == ']') --depth_;
  }
}

// Returns whether the string goes on.
bool MemberScanner::push_to_string(char byte) {
  const bool closes = byte == '"' && !is_escaped_;
  is_escaped_ = byte == '\\' && !is_escaped_;
  return !closes;
}

}  // namespace tarn

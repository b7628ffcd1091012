#pragma once

#include <memory>
#include <set>
#include <string>

namespace tarn::grammar {

// Enforces uniqueItems. It reads a JSON array from after its '[', and tells whether an item equals an earlier one,
// however the two are spelled. It is cheap to copy, so as to try a token.
class JsonSet {
 public:
  enum class Step { kWithinItem, kNewItem, kRepeatedItem, kEnd };

  Step take(char byte);

  // Whether the item so far begins like an earlier one, or has yet to be compared. If not, only its end can change
  // that.
  bool may_repeat() const;
  bool is_in_string() const { return is_in_string_; }

  // Makes copies share the items so far.
  void share_items();

 private:
  void take_in_string(char byte);
  void end_number();
  Step end_item(char byte);
  // The first earlier item that begins like this, if any.
  const std::string* earlier_item(const std::string& start) const;

  std::shared_ptr<const std::set<std::string>> shared_items_;
  std::set<std::string> own_items_;
  std::string item_;     // without white space, and with one spelling for each number and character
  std::string pending_;  // a number or an escape that is not yet whole
  int depth_ = 0;
  bool is_in_string_ = false;
};

}  // namespace tarn::grammar

#pragma once

#include "app/table/column_name.h"

namespace tarn::table {

// A text in which {name} stands for a row's cell. {{ is a brace, and so is the }} that closes it. Other braces, such as
// those of a JSON example, are text.
class PromptTemplate {
 public:
  // Text with a comma, a colon or the like is a name only if `header` has such a column.
  explicit PromptTemplate(std::string_view text, std::span<const std::string> header = {});

  // Each once, in the order in which they first appear.
  const std::vector<std::string>& names() const { return names_; }

  // Text in braces that stays text, although it begins as a column's name does.
  const std::vector<std::string>& near_misses() const { return near_misses_; }

  std::vector<std::string> names_missing_from(std::span<const std::string> header) const;

  // `cells` has one for each name.
  std::string render(std::span<const std::string> cells) const;

 private:
  struct Placeholder {
    size_t offset;  // in text_
    size_t name;
  };

  void add_placeholder(std::string_view name);

  std::string text_;  // without the placeholders
  std::vector<Placeholder> placeholders_;
  std::vector<std::string> names_;
  std::vector<std::string> near_misses_;
};

// The text of a template that names these columns and says nothing else.
std::string template_naming(std::span<const std::string> names);

}  // namespace tarn::table

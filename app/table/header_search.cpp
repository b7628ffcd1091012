#include "app/table/header_search.h"

#include "app/table/prompt_template.h"
#include "core/strings.h"

namespace tarn::table {

bool HeaderSearch::is_header(const Row& row) {
  const PromptTemplate prompt(template_text_, row);
  const Index matches = std::ssize(prompt.names()) - std::ssize(prompt.names_missing_from(row));
  Row filled = row;
  std::erase_if(filled, [](const std::string& cell) { return trim(cell).empty(); });
  // A title has one cell, and the first row with more is likelier to be the header than a longer one further down.
  if (matches > matches_ || (matches == matches_ && closest_.size() < std::min<size_t>(filled.size(), 2))) {
    closest_ = std::move(filled);
    matches_ = matches;
  }
  return matches > 0 && matches == std::ssize(prompt.names());
}

Error HeaderSearch::failure() const {
  if (closest_.empty()) return Error("it has no rows", "give a table with a header");
  const std::vector<std::string> missing = PromptTemplate(template_text_).names_missing_from(closest_);
  if (missing.empty()) {
    return Error(
        fmt::format("the prompt template names none of its columns, which seem to be {}", list_columns(closest_)),
        fmt::format("name one in single braces, as in {{{:.40}}}", trim(closest_.back())));
  }
  return Error(fmt::format("the prompt template names {}, but the columns seem to be {}", list_columns(missing),
                           list_columns(closest_)),
               closest_.size() == 1 ? "correct the name, or save the table with a header and commas, semicolons or tabs"
                                    : "correct the name, or add a header; write {{ for a brace that is text");
}

}  // namespace tarn::table

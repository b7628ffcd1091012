#pragma once

#include "app/table/column_name.h"
#include "core/error.h"

namespace tarn::table {

// Looks for a row that has every column that a prompt template names.
class HeaderSearch {
 public:
  static constexpr Index kMaxRows = 1000;  // to look at

  explicit HeaderSearch(std::string template_text) : template_text_(std::move(template_text)) {}

  bool is_header(const Row& row);

  // Whether any row has had any of the columns.
  bool has_found_some() const { return matches_ > 0; }

  // Why no row would do, told by the one that came closest.
  Error failure() const;

 private:
  std::string template_text_;
  Row closest_;
  Index matches_ = 0;  // of that row
};

}  // namespace tarn::table

#pragma once

#include "app/commands/ab/analysis/comparison.h"

// A judged comparison's figures, for people. The terminal and the page show the same tables.
namespace tarn::ab {

using Cells = std::vector<std::string>;

struct Table {
  struct Row {
    const Arm* arm;  // which the first column names; null where it is that of the row above
    Cells cells;     // the other columns; a failed arm has just one, which says why
  };

  std::string title;
  Cells headings;
  std::string legend;
  std::vector<Row> rows = {};

  Cells& add_row(const Arm* arm, Cells cells = {}) { return rows.emplace_back(Row{arm, std::move(cells)}).cells; }
};

// Time first, and then those of latency, memory and the allocator's work, as far as they were measured.
std::vector<Table> tables_of(const Comparison& comparison);

}  // namespace tarn::ab

#pragma once

#include "app/commands/ab/analysis/comparison.h"

// A judged comparison's figures, for people. The terminal and the page show the same tables.
namespace tarn::ab {

using Cells = std::vector<std::string>;

struct Table {
  std::string title;
  std::vector<Cells> rows;  // the headings come first; a failed arm has just its label and its fate
  std::string legend;
};

// Time first, and then those of latency, memory and the allocator's work, as far as they were measured.
std::vector<Table> tables_of(const Comparison& comparison);

}  // namespace tarn::ab

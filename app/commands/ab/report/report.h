#pragma once

#include "app/commands/ab/analysis/comparison.h"

// A comparison that has been judged, in each of its forms.
namespace tarn::ab {

using Cells = std::vector<std::string>;

// For people: the headings, and then a row an arm. That of a failed arm has just its name and its fate.
std::vector<Cells> summary_rows(const Comparison& comparison);

std::string as_text(const Comparison& comparison);
OrderedJson as_json(const Comparison& comparison);
std::string as_csv(const Comparison& comparison);

// One page that needs no other file.
std::string as_html(const Comparison& comparison);

}  // namespace tarn::ab

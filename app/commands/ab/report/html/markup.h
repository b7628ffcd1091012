#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "app/commands/ab/analysis/comparison.h"

// The pieces of HTML that all parts of the page share.
namespace tarn::ab::html {

// Any bytes, as an element's text or an attribute's value. Characters that are invisible, or that would reorder the
// text around them, are spelled out.
std::string escaped(std::string_view text);

// An arm as the page shows it: by a letter as well as a colour, since not every reader can tell colours apart.
struct Series {
  const Arm* arm;
  std::string letter;
  std::string short_label;  // without the folders of its paths, unless it needs them to differ
  std::string style;        // the CSS classes of its colour and its dashes

  std::string badge() const;
  // The badge and the short label, of which the page may show only the start.
  std::string name() const;
};

std::vector<Series> series_of(const Comparison& comparison);

// Each takes HTML, and gives nothing if there is no content.
std::string section(std::string_view title, std::string_view introduction, std::string_view content);
std::string columns(std::string_view figures);

std::string figure(std::string_view caption, std::string_view content);

// Each one's line and name.
std::string legend(const std::vector<Series>& series);

}  // namespace tarn::ab::html

#include "app/terminal/markdown/table.h"

#include <algorithm>
#include <utility>

#include "app/terminal/markdown/word_wrapper.h"

namespace tarn::markdown {
namespace {

constexpr Index kGapWidth = 3;         // of " │ "
constexpr Index kMinWrappedWidth = 6;  // a narrower column of short words would be tall
constexpr Index kMaxUnsplitWord = 20;  // a longer one, such as a URL, does not hold its column open

Index widest(const std::vector<StyledText>& lines) {
  Index width = 0;
  for (const StyledText& line : lines) width = std::max(width, display_width(line));
  return width;
}

StyledText aligned(const StyledText& text, Index width, Alignment alignment) {
  const Index spare = width - display_width(text);
  const Index before = alignment == Alignment::kRight ? spare : alignment == Alignment::kCenter ? spare / 2 : 0;
  StyledText result = repeated(' ', before);
  append(result, text);
  append(result, repeated(' ', spare - before));
  return result;
}

}  // namespace

Table::Update Table::add_row(Row row, WindowSize window) {
  if (rows_.empty()) {
    for (StyledText& cell : row) cell = with_style(std::move(cell), kBold);
  }
  measure(row);
  rows_.push_back(std::move(row));

  // A terminal may rewrap its lines when it is resized, after which nobody knows how many they are.
  was_resized_ |= std::exchange(window_, window) != window && drawn_lines_ > 0;
  const std::optional<Layout> earlier = std::exchange(layout_, lay_out(window.columns));
  const bool replaces_header = layout_->widths.empty() && rows_.size() == 2;
  const bool redraws = (earlier != layout_ || replaces_header) && !was_resized_ && drawn_lines_ < window.rows;

  Update update = {redraws ? std::exchange(drawn_lines_, 0) : 0, {}};
  for (size_t i = redraws ? 0 : rows_.size() - 1; i < rows_.size(); ++i) draw(i, update.lines);
  drawn_lines_ += std::ssize(update.lines);
  return update;
}

void Table::start_afresh() {
  drawn_lines_ = 0;
  layout_.reset();
}

void Table::measure(const Row& row) {
  columns_.resize(std::max({columns_.size(), row.size(), size_t{1}}));
  alignments_.resize(std::max(alignments_.size(), columns_.size()), Alignment::kLeft);
  for (size_t i = 0; i < row.size(); ++i) {
    Column& column = columns_[i];
    const Index longest_word = widest(wrap(row[i], 1, LongWords::kOverflow));
    column.max_width = std::max(column.max_width, widest(wrap(row[i], kUnlimited, LongWords::kOverflow)));
    column.min_width = std::max(column.min_width, std::clamp(longest_word, kMinWrappedWidth, kMaxUnsplitWord));
    column.min_width = std::min(column.min_width, column.max_width);
  }
}

// Each column gets its minimum, and the rest of the width goes to the narrowest that can use it.
Table::Layout Table::lay_out(Index available) const {
  Layout layout;
  Index spare = available + kGapWidth;
  for (const Column& column : columns_) {
    layout.widths.push_back(column.min_width);
    spare -= column.min_width + kGapWidth;
  }
  if (spare < 0) return {};
  for (;; --spare) {
    Index* narrowest = nullptr;
    for (size_t i = 0; i < columns_.size(); ++i) {
      Index& width = layout.widths[i];
      if (width < columns_[i].max_width && (narrowest == nullptr || width < *narrowest)) narrowest = &width;
    }
    layout.wraps = narrowest != nullptr;
    if (!layout.wraps || spare == 0) return layout;
    ++*narrowest;
  }
}

void Table::draw(size_t row, std::vector<StyledText>& lines) const {
  if (layout_->widths.empty()) return draw_as_list(row, lines);
  if (row > 1 && layout_->wraps) lines.push_back(rule());
  draw_cells(rows_[row], lines);
  if (row == 0) lines.push_back(rule());
}

void Table::draw_cells(const Row& row, std::vector<StyledText>& lines) const {
  const std::vector<Index>& widths = layout_->widths;
  std::vector<std::vector<StyledText>> cells(widths.size());
  size_t height = 1;
  for (size_t i = 0; i < row.size(); ++i) {
    cells[i] = wrap(row[i], widths[i], LongWords::kSplit);
    height = std::max(height, cells[i].size());
  }
  for (size_t y = 0; y < height; ++y) {
    StyledText& line = lines.emplace_back();
    for (size_t i = 0; i < cells.size(); ++i) {
      if (i > 0) append(line, styled(" │ ", kDim));
      append(line, aligned(y < cells[i].size() ? cells[i][y] : StyledText(), widths[i], alignments_[i]));
    }
    while (!line.empty() && line.back().code_point == ' ') line.pop_back();
  }
}

void Table::draw_as_list(size_t row, std::vector<StyledText>& lines) const {
  if (row == 0 && rows_.size() > 1) return;  // each row repeats the names
  if (row > 1) lines.emplace_back();
  const Row &header = rows_.front(), &cells = rows_[row];
  for (size_t i = 0; i < std::max(header.size(), cells.size()); ++i) {
    StyledText entry = i < header.size() ? header[i] : StyledText();
    if (row > 0 && !entry.empty()) append(entry, styled(": "));
    if (row > 0 && i < cells.size()) append(entry, cells[i]);
    for (StyledText& line : wrap(entry, window_.columns, LongWords::kSplit, styled("  ")))
      lines.push_back(std::move(line));
  }
}

StyledText Table::rule() const {
  StyledText line;
  for (const Index width : layout_->widths) {
    if (!line.empty()) append(line, styled("─┼─", kDim));
    append(line, repeated(U'─', width, kDim));
  }
  return line;
}

}  // namespace tarn::markdown

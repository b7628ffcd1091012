#pragma once

#include "app/terminal/markdown/blocks.h"
#include "app/terminal/markdown/styled_text.h"
#include "core/os/window_size.h"

namespace tarn::markdown {

// A table that is drawn row by row. When a row widens a column, those before it are drawn again, as long as they are
// all still in the window. Cells wrap to fit, and if even their words do not, each row becomes a list of "name: value".
class Table {
 public:
  using Row = std::vector<StyledText>;

  struct Update {
    Index erased_lines;  // above the cursor, which these replace
    std::vector<StyledText> lines;
  };

  explicit Table(std::vector<Alignment> alignments) : alignments_(std::move(alignments)) {}

  // The first is the header.
  Update add_row(Row row, WindowSize window);

  // What was drawn so far is not above the cursor, so the next row draws it all.
  void start_afresh();

 private:
  struct Column {
    Index min_width = 1;  // of its longest word
    Index max_width = 1;  // of its longest line
  };

  struct Layout {
    std::vector<Index> widths;  // none for a list
    bool wraps = false;

    bool operator==(const Layout&) const = default;
  };

  void measure(const Row& row);
  Layout lay_out(Index available) const;
  void draw(size_t row, std::vector<StyledText>& lines) const;
  void draw_cells(const Row& row, std::vector<StyledText>& lines) const;
  void draw_as_list(size_t row, std::vector<StyledText>& lines) const;
  StyledText rule() const;

  std::vector<Alignment> alignments_;
  std::vector<Row> rows_;
  std::vector<Column> columns_;
  std::optional<Layout> layout_;
  WindowSize window_;
  Index drawn_lines_ = 0;
  bool was_resized_ = false;
};

}  // namespace tarn::markdown

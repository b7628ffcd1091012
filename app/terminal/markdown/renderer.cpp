#include "app/terminal/markdown/renderer.h"

#include <algorithm>
#include <utility>

#include "app/terminal/markdown/inlines.h"

namespace tarn::markdown {
namespace {

// A stray asterisk must not stall a long paragraph, so a span that is longer than this keeps its delimiters.
constexpr size_t kMaxHeldBytes = 500;

constexpr Index kMaxRuleWidth = 60;
constexpr std::string_view kEraseLineAbove = "\x1B[A\x1B[2K";

}  // namespace

std::string Renderer::resume(std::string_view earlier) {
  const size_t last_line = earlier.rfind('\n') + 1;
  push(earlier.substr(0, last_line));
  if (table_) table_->start_afresh();
  return push(earlier.substr(last_line));
}

std::string Renderer::push(std::string_view text) {
  for (const char32_t code_point : decode_utf8(escape_controls(utf8_.push(text), "\n\r\t"))) add(code_point);
  return std::exchange(output_, {});
}

std::string Renderer::finish() {
  for (const char32_t code_point : decode_utf8(utf8_.finish())) add(code_point);
  if (state_ != State::kUndecided || !line_.empty()) end_line();
  end_table();
  return std::exchange(output_, {});
}

void Renderer::add(char32_t code_point) {
  if (code_point == '\r') return;
  if (code_point == '\n') return end_line();
  if (state_ == State::kText) return add_text(code_point);
  line_ += encode_utf8(code_point);
  if (state_ == State::kVerbatim) write({{code_point, kPlain}});
  if (state_ == State::kUndecided) classify_line(/*is_whole=*/false);
}

// Leaves the state as it is if that takes more of the line.
void Renderer::classify_line(bool is_whole) {
  const bool may_wait = !is_whole && line_.size() < kMaxHeldBytes;
  if (fence_) {
    if (!may_wait || !CodeFence::is_undecided(line_)) begin_code_line(is_whole);
    return;
  }
  if (is_in_formula_) return begin_verbatim(line_);
  const LineStart start = parse_line_start(line_);
  if (may_wait && start.is_undecided()) return;
  const bool is_table_line = start.rest.starts_with('|') && !start.is_list_item && start.heading_level == 0;
  state_ = State::kHeldWhole;
  if (!is_whole && (is_table_line || CodeFence::may_open(start))) return;
  if (is_table_line) return add_table_line(start.rest);

  end_table();
  const bool is_indented_code = start.indentation >= kCodeIndentation && !is_in_list_ && !start.is_list_item;
  const bool is_rule = is_whole && !is_indented_code && is_thematic_break(line_);
  if (!start.rest.empty() || start.is_list_item)
    is_in_list_ = !is_rule && (start.is_list_item || (is_in_list_ && start.indentation > 0));
  fence_ = CodeFence::parse(start);
  if (fence_) {
    if (start.is_list_item) write_line(start.prefix);
    write_rule(fence_->info());
  } else if (is_rule) {
    write_rule();
  } else if (is_indented_code) {
    begin_verbatim(line_);
  } else {
    begin_text(start);
  }
}

void Renderer::end_line() {
  const bool is_held = state_ == State::kUndecided || state_ == State::kHeldWhole;
  if (is_held) classify_line(/*is_whole=*/true);
  is_in_formula_ = is_in_formula_ ? !closes_formula(line_) : is_held && !fence_ && opens_formula(line_);
  if (state_ == State::kText) end_text();
  if (state_ == State::kVerbatim) output_ += '\n';
  if (state_ == State::kVerbatim && fence_) fence_->add_line(line_);
  state_ = State::kUndecided;
  line_.clear();
}

// Code gets no margin, style or line break of ours, so that it copies as it was written.
void Renderer::begin_code_line(bool is_whole) {
  if (is_whole && fence_->is_closed_by(line_)) {
    fence_.reset();
    write_rule();
  } else {
    begin_verbatim(fence_->code_in(line_));
  }
}

void Renderer::begin_verbatim(std::string_view text) {
  state_ = State::kVerbatim;
  write(styled(text));
}

void Renderer::begin_text(const LineStart& start) {
  state_ = State::kText;
  text_style_ = start.heading_level == 0 ? kPlain : start.heading_level <= 2 ? kBold | kUnderline : kBold;
  const Index margin = display_width(start.prefix);
  wrapper_ = {margin, margin <= window_.columns / 2 ? start.hanging_indent : StyledText(), LongWords::kOverflow};
  write(start.prefix);
  for (const char32_t code_point : decode_utf8(start.rest)) add_text(code_point);
}

// The text is parsed in pieces that end with a word and have no open span, since what follows cannot change those.
void Renderer::add_text(char32_t code_point) {
  text_ += encode_utf8(code_point);
  const bool is_full = text_.size() >= kMaxHeldBytes;
  if (code_point != ' ' && !is_wide(code_point) && !is_full) return;
  StyledText parsed = parse_inlines(text_);
  if (has_open_delimiter(parsed) && !is_full) return;
  text_.clear();
  write(wrapper_.push(with_style(std::move(parsed), text_style_), window_.columns));
}

void Renderer::end_text() {
  write(wrapper_.push(with_style(parse_inlines(std::exchange(text_, {})), text_style_), window_.columns));
  write_line(wrapper_.finish(window_.columns));
}

void Renderer::add_table_line(std::string_view row) {
  std::string header;
  if (!table_) {
    std::optional<std::vector<Alignment>> alignments = table_header_ ? parse_delimiter_row(row) : std::nullopt;
    if (!alignments) {
      end_table();
      table_header_ = line_;
      return;
    }
    table_.emplace(std::move(*alignments));
    header = *std::exchange(table_header_, std::nullopt);
    row = parse_line_start(header).rest;
  }
  const Table::Update update = table_->add_row(parse_table_row(row), window_);
  for (Index i = 0; i < update.erased_lines; ++i) output_ += kEraseLineAbove;
  for (const StyledText& drawn : update.lines) write_line(drawn);
}

void Renderer::end_table() {
  table_.reset();
  // It was no header after all, and so is likely to be part of a drawing or of code.
  if (table_header_) write_line(styled(*std::exchange(table_header_, std::nullopt)));
}

void Renderer::write_rule(std::string_view label) {
  StyledText rule = label.empty() ? StyledText() : styled("── " + std::string(label) + " ", kDim);
  append(rule, repeated(U'─', std::min(window_.columns, kMaxRuleWidth) - display_width(rule), kDim));
  write_line(rule);
}

void Renderer::write_line(const StyledText& text) {
  write(text);
  output_ += '\n';
}

void Renderer::write(const StyledText& text) { output_ += to_ansi(with_style(text, base_style_), has_colors_); }

}  // namespace tarn::markdown

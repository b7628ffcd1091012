#include "app/terminal/markdown/blocks.h"

#include <algorithm>

#include "core/strings.h"

namespace tarn::markdown {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kMaxListDigits = 9;
constexpr size_t kMaxHeadingLevel = 6;
constexpr size_t kMinFence = 3;

// The length of the start of the text that has only these characters.
size_t run_of(std::string_view characters, std::string_view text) {
  return std::min(text.find_first_not_of(characters), text.size());
}

bool has_only(std::string_view characters, std::string_view text) { return run_of(characters, text) == text.size(); }

bool is_space_at(std::string_view text, size_t at) { return at < text.size() && (text[at] == ' ' || text[at] == '\t'); }

// The length of the "-" or "12." that the text begins with, or 0.
size_t list_marker_size(std::string_view text) {
  const size_t digits = run_of(kDigits, text);
  const bool has_mark = run_of(digits == 0 ? "-+*" : ".)", text.substr(digits)) > 0;
  return digits <= kMaxListDigits && has_mark && is_space_at(text, digits + 1) ? digits + 1 : 0;
}

}  // namespace

bool LineStart::is_undecided() const {
  const size_t digits = run_of(kDigits, rest);
  if (digits > 0) return digits <= kMaxListDigits && has_only(".)", rest.substr(digits));
  return has_only("#-+*_=`~$\\[ ", rest);
}

LineStart parse_line_start(std::string_view line) {
  LineStart start;
  const auto add = [&](size_t size, const StyledText& shown, bool repeats) {
    append(start.prefix, shown);
    append(start.hanging_indent, repeats ? shown : repeated(' ', std::ssize(shown)));
    line.remove_prefix(size);
  };
  while (true) {
    if (is_space_at(line, 0)) {
      const Index width = line.front() == '\t' ? kCodeIndentation : 1;
      if (!start.is_quoted && !start.is_list_item) start.indentation += width;
      add(1, repeated(' ', width), true);
    } else if (line.starts_with("> ") || line.starts_with(">>") || line == ">") {
      // Python's prompt, and a comparison such as ">5", are text.
      if (line.starts_with(">>>")) break;
      start.is_quoted = true;
      add(1, styled("│", kDim), true);
    } else if (const size_t size = list_marker_size(line); size > 0) {
      start.is_list_item = true;
      // A plus sign stays, as it may be a diff's, or set an advantage apart from a drawback.
      add(size, styled(line.front() == '-' || line.front() == '*' ? "•" : line.substr(0, size)), false);
    } else {
      break;
    }
  }
  if (const size_t level = run_of("#", line); level <= kMaxHeadingLevel && is_space_at(line, level)) {
    start.heading_level = static_cast<Index>(level);
    line = trim_left(line.substr(level));
  }
  start.rest = line;
  return start;
}

bool is_thematic_break(std::string_view line) {
  const std::string marks = replace_all(line, " ", "");
  return marks.size() >= 3 && run_of("-*_=", marks) > 0 && has_only(marks.substr(0, 1), marks);
}

bool opens_formula(std::string_view line) { return trim(line) == "$$" || trim(line) == "\\["; }

bool closes_formula(std::string_view line) {
  const std::string_view text = trim(line);
  return text.empty() || text.ends_with("$$") || text.ends_with("\\]");
}

std::optional<std::vector<Alignment>> parse_delimiter_row(std::string_view line) {
  if (!has_only("|:- \t", line) || !contains(line, '-')) return {};
  std::vector<Alignment> alignments;
  for (const std::string_view part : split(line, '|')) {
    const std::string_view cell = trim(part);
    if (cell.empty()) continue;
    const Alignment with_right_colon = cell.starts_with(':') ? Alignment::kCenter : Alignment::kRight;
    alignments.push_back(cell.ends_with(':') ? with_right_colon : Alignment::kLeft);
  }
  return alignments;
}

bool CodeFence::may_open(const LineStart& start) {
  return start.heading_level == 0 && std::max(run_of("`", start.rest), run_of("~", start.rest)) >= kMinFence;
}

std::optional<CodeFence> CodeFence::parse(const LineStart& start) {
  if (!may_open(start)) return {};
  CodeFence fence;
  fence.fence_ = start.rest.substr(0, run_of(start.rest.substr(0, 1), start.rest));
  fence.info_ = trim(start.rest.substr(fence.fence_.size()));
  fence.indentation_ = std::ssize(start.prefix);
  fence.is_quoted_ = start.is_quoted;
  if (contains(fence.info_, fence.fence_.front())) return {};  // a code span or a strikethrough
  return fence;
}

bool CodeFence::is_undecided(std::string_view line) { return has_only(" \t>`~", line); }

bool CodeFence::is_closed_by(std::string_view line) const {
  return !has_inner_block_ && begins_with_fence(line) && has_only(fence_, trim(code_in(line)));
}

std::string CodeFence::closing_line() const { return (is_quoted_ ? "> " : std::string(indentation_, ' ')) + fence_; }

void CodeFence::add_line(std::string_view line) {
  if ((info_ == "markdown" || info_ == "md") && begins_with_fence(line)) has_inner_block_ = !has_inner_block_;
}

bool CodeFence::begins_with_fence(std::string_view line) const {
  const std::string_view code = code_in(line);
  return static_cast<Index>(run_of(" ", code)) < kCodeIndentation && trim(code).starts_with(fence_);
}

std::string_view CodeFence::code_in(std::string_view line) const {
  for (Index column = 0; column < indentation_ && run_of(is_quoted_ ? " \t>" : " \t", line) > 0;) {
    column += line.front() == '\t' ? kCodeIndentation : 1;
    if (column <= indentation_) line.remove_prefix(1);
  }
  return line;
}

}  // namespace tarn::markdown
